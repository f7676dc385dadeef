"""Reject a match that its mirror image or a negative explains better than the template does."""

from collections.abc import Iterable

import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason
from pixtrack_ros.tracking.verify.coverage import CoverageModel
from pixtrack_ros.tracking.verify.rivals import Rival, Verdict


class LookAlikes:
    def __init__(self, mirrors: list[Rival], negatives: list[Rival]) -> None:
        self._mirrors, self._negatives = mirrors, negatives

    def find_negative(self, fit: Fit, is_tracked: bool) -> Difference | None:
        """A new detection must also show what a negative lacks."""
        for rival in self._negatives:
            verdict, _ = rival.judge_fit(fit)
            is_unproven = verdict is Verdict.UNDECIDED and rival.needs_proof and not is_tracked
            if verdict is Verdict.RIVAL or is_unproven:
                return _locate_marks(RejectReason.NEGATIVE, rival, fit.warp)
        return None

    def find_mirror(self, fit: Fit) -> Difference | None:
        for rival in self._mirrors:
            if rival.is_proven(fit):
                return _locate_marks(RejectReason.MIRRORED, rival, fit.warp)
        return None


def make_mirror_rivals(
    model: CoverageModel, mirror: Template, warps: Iterable[Warp]
) -> list[Rival]:
    """`warps` align the template with `mirror`. There is no rival if one aligns it exactly."""
    image, rivals = mirror.make_blurred_image(model.image.grid.step), []
    for warp in warps:
        rows = np.array(warp.invert().to_rows()) * (-1, 1, 1)
        rivals.append(Rival.from_copy(model, mirror, image, warp, rows))
        if not rivals[-1].is_provable:
            return []
    return rivals


def _locate_marks(reason: RejectReason, rival: Rival, warp: Warp) -> Difference:
    x, y = warp.project_points(rival.mark_center).tolist()
    return Difference(reason, x, y)
