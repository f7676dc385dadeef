import functools
import math
import re
from dataclasses import dataclass

import cv2
import numpy as np

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.sim.scenes import SCENES, Scene

ALGORITHMS = ("sstm", "saotpfw", "fused")
IMAGE_SIZE = (400, 300)
VGA_SIZE = (640, 480)
START = Placement(120, 110)
DISTANT = Placement(300, 200)


def make_rig(shape="wheel", background="wood", noise=2.0, seed=0, size=IMAGE_SIZE, part_size=80):
    return Rig(shape, background, noise, seed, size, part_size)


def make_test_scene(name, frame_count, **rig_options):
    return Scene(make_rig(**rig_options), SCENES[name], frame_count)


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


@dataclass
class TrackingRun:
    """The estimates and the ground truth of every frame but the taught one."""

    estimates: list
    truths: list

    @property
    def center_offsets(self):
        return self._subtract_truth("center")

    @property
    def center_errors(self):
        return np.hypot(*self.center_offsets.T)

    @property
    def scale_errors(self):
        return self._subtract_truth("scale") / [truth.scale for truth in self.truths]

    @property
    def angle_errors(self):
        return self._subtract_truth("angle")

    @property
    def covariances(self):
        return np.array([estimate.covariance for estimate in self.estimates])

    @property
    def is_tracking(self):
        return np.array([estimate.state == "tracking" for estimate in self.estimates])

    @property
    def is_refined(self):
        return np.array([estimate.refined for estimate in self.estimates])

    @property
    def visible_fractions(self):
        return np.array([truth.visible_fraction for truth in self.truths])

    @property
    def is_false_positive(self):
        return self.is_tracking & ((self.visible_fractions == 0) | (self.center_errors > 2))

    def _subtract_truth(self, field):
        return np.subtract(
            [getattr(estimate, field) for estimate in self.estimates],
            [getattr(truth, field) for truth in self.truths],
        )


def track_frames(frames, box, algorithm="sstm", **settings):
    tracker = Tracker(algorithm, **settings)
    first, *rest = frames
    tracker.init(first.image, box, first.stamp)
    estimates = [tracker.update(frame.image, frame.stamp) for frame in rest]
    return TrackingRun(estimates, [frame.truth for frame in rest])


def track_scene(scene, algorithm="sstm", **settings):
    return track_frames(scene, scene.box, algorithm, **settings)


def track_layouts(tracker, rig, layouts):
    return [tracker.update(rig.render(layout)) for layout in layouts]


def make_initialized_tracker(rig, algorithm="sstm", frame_count=3, **layout_options):
    """Return a tracker that was taught at `START`, and has tracked `frame_count` frames there."""
    tracker, layout = Tracker(algorithm), Layout(START, **layout_options)
    tracker.init(rig.render(layout), rig.make_box(START))
    track_layouts(tracker, rig, frame_count * [layout])
    return tracker


@functools.cache
def get_shared_tracker(shape="wheel", background="wood"):
    """Return a tracker taught at `START`. Callers must not modify it, as `update` would."""
    return make_initialized_tracker(make_rig(shape, background), frame_count=0)


def make_resumed_tracker(target, angle=0.0, **settings):
    tracker = Tracker(**settings)
    tracker.resume(target, angle)
    return tracker


def make_speckle_image(seed, shift=(0.0, 0.0), size=160):
    """Return a band-limited pattern, shifted exactly by a phase ramp in its spectrum."""
    white_noise = np.random.default_rng(seed).standard_normal((size, size))
    fx, fy = np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size))
    response = np.exp(-40 * (fx**2 + fy**2) - 2j * np.pi * (fx * shift[0] + fy * shift[1]))
    pattern = np.fft.ifft2(np.fft.fft2(white_noise) * response).real
    return (128 + 35 * pattern / pattern.std()).clip(0, 255).astype(np.float32)


def generate_deformable_frames(frame_count):
    """Yield the image and the center of a moving 50 px cluster of oscillating colored discs."""
    rng = np.random.default_rng(0)
    background = rng.uniform(40, 140, (240, 320, 3)).astype(np.float32)
    background = cv2.GaussianBlur(background, (0, 0), 3)
    colors = rng.uniform(100, 255, (9, 3)) * (0.3, 0.6, 1)
    phases = rng.uniform(0, 6.3, (9, 2))
    for frame_index in range(frame_count):
        center = np.array([70 + 3.0 * frame_index, 120 + 25 * np.sin(frame_index / 9)])
        image = background.copy()
        for disc_index, (color, phase) in enumerate(zip(colors, phases, strict=True)):
            position = center + 14 * (np.array(divmod(disc_index, 3)) - 1)
            position += 4 * np.sin(phase + frame_index / 3)
            cv2.circle(image, tuple(position.round().astype(int).tolist()), 9, color.tolist(), -1)
        yield image.astype(np.uint8), center


def is_measured_at(estimate, placement, tolerance_px=0.1):
    """Whether `estimate` is refined, and has the position and the angle of `placement`."""
    angle_error = math.remainder(estimate.angle - placement.angle, math.tau)
    distance = math.dist(estimate.center, (placement.x, placement.y))
    return estimate.refined and distance < tolerance_px and abs(angle_error) < 0.01


def is_never_tracking(estimates):
    return not any(estimate.state == "tracking" for estimate in estimates)


def has_reject_reason(estimate, reject_reason):
    """Whether `estimate.reason` is the message of the `RejectReason`, with any numbers."""
    parts = re.split(r"\{.*?\}", reject_reason.value)
    return bool(
        re.fullmatch(r"(-?[\d.]+%?( px off)?|missing)".join(map(re.escape, parts)), estimate.reason)
    )
