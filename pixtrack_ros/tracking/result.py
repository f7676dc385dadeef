"""Convert a frame's outcome to the public `Estimate`."""

import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.estimate import Estimate, State, Support, compute_shape_covariance
from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason
from pixtrack_ros.tracking.verify.verifier import Match, Verifier


class Outcome(NamedTuple):
    state: State
    warp: Warp
    score: float
    fit: Fit | None = None
    """Only a verified one."""
    support: Support | None = None
    """Of the verified fit, or of a rejected near miss."""
    reason: str = ""
    coverage: float = 0.0
    reject_reason: RejectReason | None = None
    difference: Difference | None = None

    @staticmethod
    def from_match(match: Match) -> "Outcome":
        warp, score, fit, reason = match.warp, match.score, match.fit, match.reject_reason
        support = fit.support if fit and reason is not RejectReason.NOT_IN_VIEW else None
        coverage = match.coverage.fraction if match.coverage and support else 0.0
        if reason is None:
            return Outcome(State.TRACKING, warp, score, fit, support, "", coverage)
        message = reason.format_message(warp, score, match.difference)
        return Outcome(
            State.LOST, warp, score, None, support, message, coverage, reason, match.difference
        )


def make_estimate(
    outcome: Outcome, verifier: Verifier, prediction: Warp, window: Size, missing_time: float
) -> Estimate:
    """`window` is the locator's, in template pixels, around `prediction`."""
    (state, warp, score, fit, support, reason, coverage), template = outcome[:7], verifier.template
    anisotropy = 0.0
    if fit:
        anisotropy = math.hypot(warp.stretch, warp.skew)
        covariance = fit.covariance + compute_shape_covariance(anisotropy, warp.scale)
    elif state == State.LOST:
        covariance = np.diag(np.square([*template.target.image_size, warp.scale, math.pi]))
    else:
        # Relative to the target's size. It grows with a low score, and with missing_time.
        sigma = 0.03 + 0.25 * (1 - score) + (3 * missing_time if state == State.COASTING else 0)
        sigma_px = sigma * template.side * warp.scale
        covariance = np.diag(np.square([sigma_px, sigma_px, sigma * warp.scale, 3 * sigma]))
    polynomial, (scale_x, scale_y) = warp.to_polynomial(), warp.compute_scale_xy()
    (width, height), window_size = template.size, (side * prediction.scale for side in window)
    return Estimate(
        state=state,
        box=make_centered_box(warp.x, warp.y, width * scale_x, height * scale_y),
        scale=float(warp.scale),
        angle=math.remainder(warp.angle, math.tau),
        score=min(score, 1.0),
        refined=fit is not None,
        covariance=covariance,
        scale_xy=(scale_x, scale_y),
        window=make_centered_box(prediction.x, prediction.y, *window_size),
        reason=reason,
        warp=polynomial[:, 1:3],
        bend=polynomial[:, 3:],
        anisotropy=anisotropy,
        support=support,
        coverage=coverage,
        equations=fit.equations if fit else None,
        is_round=verifier.symmetry.is_round,
        reject_reason=outcome.reject_reason,
        difference=outcome.difference,
    )
