"""Accuracy and covariance consistency in simulation: an 80 px part, 2 gray levels of noise."""

import math
from collections import Counter, defaultdict

import numpy as np
from common import ALGORITHMS, compute_rms, is_inside_ellipse, print_row, track_frames

from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.sim.scenes import DISTURBANCE_SCENES, STEADY_SCENES, make_scene

# Shape and background. The last four are untextured: all their edges border the background.
PARTS = [
    ("wheel", "wood"),
    ("wheel", "clutter"),
    ("plate", "wood"),
    ("bracket", "wood"),
    ("bracket", "clutter"),
    ("washer", "plain"),
    ("gear", "wood"),
    ("nut", "wood"),
    ("washer", "wood"),
]
FIRST_SEED = 100


def track_scenes(scene_names, tracker_names, shape, background):
    """Yield each run's tracker name, estimates, truths and times, without the first frame."""
    for seed, scene_name in enumerate(scene_names, FIRST_SEED):
        scene = make_scene(scene_name, shape=shape, background=background, seed=seed)
        images, _, truths = zip(*scene, strict=True)
        for name in tracker_names:
            estimates, times_ms = track_frames(name, images, scene.box)
            yield name, estimates[1:], truths[1:], times_ms


def compute_center_errors(estimates, truths):
    centers = [estimate.center for estimate in estimates]
    return np.subtract(centers, [truth.center for truth in truths])


def report_accuracy():
    print_row(
        "", "", "center px", "worst scene", "scale %", "angle °", "in ellipse", "sigma/error", "ms"
    )
    for part in PARTS:
        metrics_by_tracker = defaultdict(lambda: defaultdict(list))
        for name, estimates, truths, times_ms in track_scenes(
            STEADY_SCENES, (*ALGORITHMS, "ECC"), *part
        ):
            metrics = metrics_by_tracker[name]
            center_errors = compute_center_errors(estimates, truths)
            metrics["center"].append(compute_rms(np.hypot(*center_errors.T)))
            metrics["ms"] += times_ms
            for estimate, truth, error in zip(estimates, truths, center_errors, strict=True):
                metrics["scale"].append(100 * (estimate.scale / truth.scale - 1))
                metrics["angle"].append(math.degrees(estimate.angle - truth.angle))
                if name != "ECC":
                    covariance = estimate.covariance[:2, :2]
                    metrics["inside"].append(is_inside_ellipse(error, covariance))
                    metrics["sigma"].append(math.sqrt(np.trace(covariance)))
        for name, metrics in metrics_by_tracker.items():
            center, scale, angle = (
                compute_rms(metrics[key]) for key in ("center", "scale", "angle")
            )
            cells = [f"{error:.4f}" for error in (center, max(metrics["center"]), scale, angle)]
            if metrics["inside"]:
                cells.append(f"{np.mean(metrics['inside']):.1%}")
                cells.append(f"{compute_rms(metrics['sigma']) / center:.1f}")
            else:
                cells += ["", ""]
            print_row(" on ".join(part), name, *cells, f"{np.mean(metrics['ms']):.2f}")


def count_disturbance_errors():
    """Print the total of false `tracking` frames, and the maximum of missed frames per scene."""
    print_row("false, missed", *ALGORITHMS)
    scene_names = [*DISTURBANCE_SCENES, "tilt"]
    for part in PARTS:
        false_counts, max_missed = Counter(), Counter()
        for name, estimates, truths, _ in track_scenes(scene_names, ALGORITHMS, *part):
            is_tracking = np.array([estimate.state == "tracking" for estimate in estimates])
            distances = np.hypot(*compute_center_errors(estimates, truths).T)
            visible_fractions = np.array([truth.visible_fraction for truth in truths])
            is_false = is_tracking & ((visible_fractions == 0) | (distances > 2))
            is_missed = ~is_tracking & (visible_fractions == 1)
            false_counts[name] += is_false.sum()
            max_missed[name] = max(max_missed[name], is_missed.sum())
        cells = (f"{false_counts[name]}, {max_missed[name]}" for name in ALGORITHMS)
        print_row(" on ".join(part), *cells)


def measure_drift(frame_count=10_000):
    rig, start = Rig(seed=FIRST_SEED), Placement(300, 220)
    path = [
        Placement(
            start.x + 90 * math.sin(phase),
            start.y + 60 * math.sin(2 * phase),
            1.3 ** math.sin(phase / 2),
            math.sin(phase / 4),
        )
        for phase in np.linspace(0, 20 * math.tau, frame_count)
    ]
    print_row(f"after {frame_count} frames", "px from the start")
    for name in ALGORITHMS:
        images = (rig.render(Layout(placement)) for placement in path)
        estimates, _ = track_frames(name, images, rig.make_box(start))
        print_row(name, f"{math.dist(estimates[-1].center, (start.x, start.y)):.4f}")
