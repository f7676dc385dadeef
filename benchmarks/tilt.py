"""The pose in six degrees of freedom: on the docking rig, in closed loop, and on FMAC's images."""

import math

import cv2
import numpy as np
from common import compute_rms, print_row, read_gray_images, time_call
from scipy.spatial.transform import Rotation

from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.velocity_law import VelocityLaw
from pixtrack_ros.sim import dock_demo
from pixtrack_ros.sim.dock import DOCK_DISTANCE, DockRig
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera

SEEDS = range(100, 124)
APPROACH_FRAMES, DOCKED_FRAMES = 90, 10


def make_station(camera, **values):
    station = Station(StationSettings.from_values({"size_tolerance": 0.0, **values}))
    station.set_camera(camera)
    return station


def make_rig(seed):
    """It leans by 2° in any direction. Every other one docks 40 mm off the optical axis."""
    direction = np.random.default_rng(seed).uniform(0, math.tau)
    lean = math.radians(2) * np.array([math.cos(direction), math.sin(direction)])
    position = 0.04 * (seed % 2), 0, DOCK_DISTANCE
    return DockRig(tuple(lean), position, distortion=(0, -0.1, -0.25)[seed % 3], seed=seed)


def make_start(seed):
    """Return the offset from the dock: 0.6 m farther, and tilted by 2° to 6°."""
    rng = np.random.default_rng([seed, 1])
    tilt = math.radians(rng.uniform(2, 6)) * np.exp(1j * rng.uniform(0, math.tau))
    return np.array(
        [*rng.uniform(-0.05, 0.05, 2), 0.6, tilt.real, tilt.imag, rng.uniform(-0.2, 0.2)]
    )


def render_approach(seed, is_swaying):
    """Return the rig, and pairs of image and true pose. The first is the docked one."""
    rig, start, frames = make_rig(seed), make_start(seed), []
    for fraction in [0, *np.linspace(1, 0, APPROACH_FRAMES), *[0] * DOCKED_FRAMES]:
        pose = start * fraction
        if is_swaying:
            tilt = complex(*start[3:5]) * min(4 * fraction, 1) * np.exp(5j * fraction)
            pose[3:5] = tilt.real, tilt.imag
        pose[:3] += rig.dock_position
        frames.append((rig.render(pose[:3], pose[3:]), pose))
    return rig, frames


def compute_errors(pose, truth):
    """Return the errors of position and rotation, and whether each is within three sigmas."""
    rotation = Rotation.from_rotvec(pose.rotation) * Rotation.from_rotvec(truth[3:]).inv()
    errors = np.append(pose.position - truth[:3], rotation.as_rotvec())
    return errors, abs(errors) < 3 * np.sqrt(pose.covariance.diagonal())


def measure_approach(seed, is_swaying):
    rig, frames = render_approach(seed, is_swaying)
    station = make_station(rig.camera, initial_box=rig.box, teach_distance=DOCK_DISTANCE)
    results = [
        (station.measure(Frame(image), index / 30), truth)
        for index, (image, truth) in enumerate(frames)
    ]
    refined = [(result.pose, truth) for result, truth in results[1:] if result.estimate.refined]
    errors, is_inside = map(
        np.array, zip(*(compute_errors(*pair) for pair in refined), strict=True)
    )
    depths, tilts = [truth[2] for _, truth in refined], np.degrees(np.hypot(*errors.T[3:5]))
    is_ambiguous = np.array([pose.is_ambiguous for pose, _ in refined])
    return (
        100 * len(refined) / len(results[1:]),
        1000 * compute_rms(np.hypot(*errors.T[:2])),
        100 * compute_rms(errors[:, 2] / depths),
        compute_rms(tilts[:-DOCKED_FRAMES]),
        compute_rms(tilts[~is_ambiguous][:-DOCKED_FRAMES]),
        100 * is_ambiguous.mean(),
        compute_rms(tilts[-DOCKED_FRAMES:]),
        100 * is_inside.mean(),
        np.count_nonzero((tilts > 1) & ~is_inside[:, 3:5].all(axis=1)),
    )


def run_closed_loop(seed):
    """Return the final lateral, depth and angular errors, the overshoot, and the seconds."""
    rig, pose, period = make_rig(seed), make_start(seed), 1 / dock_demo.DOCK_RATE
    values = {"initial_box": rig.box, "goal": get_box_center(rig.box), "size_tolerance": 0.01}
    station = make_station(rig.camera, **dock_demo.get_tracker_parameters() | values)
    station.measure(Frame(rig.render(rig.dock_position)), 0.0)
    law = VelocityLaw(ServoSettings.from_values(dock_demo.get_servo_parameters()), 0.0)
    position, rotation, overshoot, image_time = pose[:3], Rotation.from_rotvec(pose[3:]), 0, 0
    for now in np.arange(1, 30 * RATE) / RATE:
        if now >= image_time + period:
            image_time += period
            image = rig.render(rig.dock_position + position, rotation.as_rotvec())
            if (result := station.measure(Frame(image), now)).aligned:
                errors = 1000 * math.hypot(*position[:2]), 1000 * abs(position[2])
                return *errors, math.degrees(rotation.magnitude()), 1000 * overshoot, now
            if result.offset:
                law.add_offset(result.offset.value, 0.0, now)
        linear, angular = law.compute_twist(now)
        position, rotation = (
            position + linear / RATE,
            Rotation.from_rotvec(angular / RATE) * rotation,
        )
        overshoot = max(overshoot, -position[2])
    raise RuntimeError(f"seed {seed} did not dock: {law.fault}")


def report_fmac(directory):
    camera = Camera.from_yaml(directory / "camera.yaml")
    box, taught = (directory / "box.txt").read_text(), cv2.imread(str(directory / "taught.png"), 0)
    truths = np.loadtxt(directory / "truth.csv", delimiter=",", skiprows=1)[:, 1:]
    images, rows = read_gray_images(sorted((directory / "img").iterdir())), []
    for image, truth in zip(images, truths, strict=True):
        station = make_station(
            camera, initial_box=box, teach_distance=0.5, triggered=True, max_tilt=1.1
        )
        station.measure(Frame(taught), 0.0)
        if pose := station.measure(Frame(image), 1.0).pose:
            errors, is_inside = compute_errors(pose, truth)
            tilt = math.degrees(np.linalg.norm(errors[3:]))
            rows.append((tilt, 100 * abs(errors[2]) / truth[2], tilt > 1 and not is_inside.all()))
    tilt, depth, _ = np.median(rows, axis=0)
    print_row("", "found", "median rotation °", "median depth %", "unflagged flips")
    print_row(
        "FMAC",
        f"{len(rows)} of {len(images)}",
        f"{tilt:.3f}",
        f"{depth:.3f}",
        sum(row[2] for row in rows),
    )


def report_frame_times():
    """Each frame's best of five runs, which alternate between the configurations."""
    rig, frames = render_approach(SEEDS[1], is_swaying=True)
    metric = {"teach_distance": DOCK_DISTANCE}
    configurations = {
        "2D": {},
        "pose": metric,
        "offset": {**metric, "goal": get_box_center(rig.box)},
    }
    times = {name: [] for name in configurations}
    for _ in range(5):
        for name, values in configurations.items():
            station = make_station(rig.camera, initial_box=rig.box, **values)
            times[name].append(
                [
                    time_call(station.measure, Frame(image), index / 30)[1]
                    for index, (image, _) in enumerate(frames)
                ][3:]
            )
    print_row("a frame", "median ms", "mean ms")
    for name, runs in times.items():
        print_row(
            name,
            *(f"{average(np.min(runs, axis=0)):.2f}" for average in (np.median, np.mean)),
        )


def report_accuracy(fmac_directory):
    print_row(
        "",
        "refined %",
        "lateral mm",
        "depth %",
        "tilt °",
        "unambiguous °",
        "ambiguous %",
        "docked °",
        "in 3σ %",
        "unflagged flips",
    )
    for name, is_swaying in ("swaying", True), ("straight", False):
        rows = [measure_approach(seed, is_swaying) for seed in SEEDS]
        for average in np.median, np.mean, np.max:
            print_row(
                f"{name}, {average.__name__}", *(f"{value:.3g}" for value in average(rows, axis=0))
            )
    print_row("closed loop", "lateral mm", "depth mm", "rotation °", "overshoot mm", "seconds")
    print_row(
        "worst", *(f"{value:.3g}" for value in np.max([*map(run_closed_loop, SEEDS[:8])], axis=0))
    )
    report_fmac(fmac_directory)
    report_frame_times()
