"""Fit a robot calibration to samples, and refuse samples that cannot determine it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.calibration.solver import Solution, fit_views
from pixtrack_ros.motion.robot.acquisition import Capture
from pixtrack_ros.motion.robot.calibration import MOUNTINGS, RobotCalibration, read_warp
from pixtrack_ros.motion.robot.plane import fit_plane, is_collinear
from pixtrack_ros.station.observation import Observation, Pose2D
from pixtrack_ros.station.snapshot import Snapshot

MIN_SAMPLE_COUNT = 8
_MIN_IMAGE_SPREAD = 5.0  # Pixels, RMS.
_MIN_RIVAL_RATIO = 3.0
_MAX_RESIDUAL_RATIO = 6.0  # Of the largest residual to the median.
_VIEW_NAME = "camera"


def fit_calibration(samples: Sequence[Capture], max_error: float) -> RobotCalibration:
    """Each sample has one instance and a tool pose. Raises PixtrackError.

    `max_error` limits the held-out error, in meters.
    """
    if len(samples) < MIN_SAMPLE_COUNT:
        raise RequestError(
            f"too few samples: there are {len(samples)}, and at least {MIN_SAMPLE_COUNT} are "
            "needed. Translate the tool over the whole image, and rotate it about the normal"
        )
    tools = [sample.tool for sample in samples if sample.tool]
    plane = fit_plane(tools)
    warps = [read_warp(sample.snapshot.instances[0]) for sample in samples]
    pixels = np.array([(warp.x, warp.y) for warp in warps])
    if is_collinear(pixels - pixels.mean(axis=0), _MIN_IMAGE_SPREAD):
        raise RequestError(
            "the part stays on one line or at one point of the image: translate it over the whole "
            "image. Under a fixed camera, the tool must hold it"
        )
    solution = fit_views(
        {_VIEW_NAME: [_make_observation(sample.snapshot) for sample in samples]},
        np.array([plane.measure_tool(tool)[:3] for tool in tools]),
        list(MOUNTINGS.values()),
        [complex(warp.stretch, warp.skew) for warp in warps],
    )
    _check_solution(solution, max_error)
    calibration = RobotCalibration(
        plane,
        "wrist" if solution.mounting.carries_camera else "fixed",
        solution.views[_VIEW_NAME],
        tools[0].frame_id,
        solution.held_out_error,
        samples[0].snapshot.product_id,
        part_size=0.0,
    )
    parts = [calibration.measure_part(sample.snapshot.instances[0], sample) for sample in samples]
    return replace(calibration, part_size=float(np.median([part.size for part in parts])))


def _make_observation(snapshot: Snapshot) -> Observation:
    """A symmetric part's angle may be any equivalent one, so only its center is used."""
    (instance,) = snapshot.instances
    warp, variances = read_warp(instance), instance.covariance.diagonal()
    has_angle = snapshot.symmetry_order == 1
    return Observation(
        pose=Pose2D(complex(warp.x, warp.y), warp.angle),
        goal=None,
        sigma=math.sqrt(max(variances[:2])),
        sigma_angle=math.sqrt(variances[3]) if has_angle else math.pi,
        margin_px=0.0,
        camera=snapshot.camera,
        image_size=snapshot.image_size,
    )


def _check_solution(solution: Solution, max_error: float) -> None:
    residuals, error = np.abs(solution.residuals[_VIEW_NAME]), solution.held_out_error
    max_residual = max(_MAX_RESIDUAL_RATIO * float(np.median(residuals)), max_error / 2)
    if not error <= max_error or residuals.max() > max_residual:
        raise RequestError(
            f"the samples disagree: sample {residuals.argmax() + 1} is "
            f"{1000 * residuals.max():.3f} mm off, and the held-out error is {1000 * error:.3f} mm "
            f"(at most {1000 * max_error:g} mm, half of max_pick_error). If the part slipped, "
            "clear the samples and repeat; otherwise add samples at other positions and rotations"
        )
    if solution.rival_error < _MIN_RIVAL_RATIO * error:
        raise RequestError(
            "the samples fit both a fixed and a wrist camera: add samples that rotate the tool "
            "further, each rotation at several positions"
        )
