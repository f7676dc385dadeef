"""Fit a stage calibration to the targets' poses at about a dozen positions of the joints."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.calibration.model import Mounting, StageCalibration
from pixtrack_ros.motion.calibration.solver import compute_rms, fit_views
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.station.observation import Observation

# A valid fit's residual is below this many pixels plus this fraction of the jogs' size.
_MAX_RESIDUAL_PX, _MAX_RESIDUAL_FRACTION = 0.1, 0.005


class Sample(NamedTuple):
    position: np.ndarray
    observations: Mapping[str, Observation]


def fit_calibration(
    samples: Sequence[Sample], settings: ServoSettings, has_turn: bool, delay: float
) -> StageCalibration:
    """The first and the last sample share a position. Raises MotionError with the likely cause."""
    origin = samples[0].position
    positions = np.array([sample.position for sample in samples]) - origin
    series = {
        name: [sample.observations[name] for sample in samples] for name in samples[0].observations
    }
    mountings = [Mounting(camera, sense) for camera in (False, True) for sense in (1, -1)]
    solution = fit_views(series, positions, mountings[: 4 if has_turn else 1])
    mounting, views, residuals, error, _ = solution
    for name, view in views.items():
        _check_fit(name, view, compute_rms(residuals[name]), series[name], positions, settings)
    return StageCalibration(
        settings.joints, origin, has_turn, mounting, views, solution.residual, delay, error
    )


def _check_fit(
    name: str,
    view: View,
    residual: float,
    observations: list[Observation],
    positions: np.ndarray,
    settings: ServoSettings,
) -> None:
    points = np.array([view.map_to_plane(pose)[0].point for pose, *_ in observations])
    limit = _MAX_RESIDUAL_FRACTION * float(points.std()) * settings.tolerance_factor
    limit += _MAX_RESIDUAL_PX * view.map_to_plane(observations[0].pose)[1]
    if residual < limit:
        return
    slip = abs(points[-1] - points[0] - complex(*positions[-1, :2]))
    cause = (
        f"it came back {1e6 * slip:.0f} µm off, so the part slips or the camera is loose"
        if slip > 2 * limit
        else "an axis sticks or has more play than backlash, or the part slips"
    )
    raise MotionError(
        f"the fit for {name} leaves {1e6 * residual:.1f} µm, over {1e6 * limit:.1f}: {cause}"
    )
