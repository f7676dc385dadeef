"""Build a target's verifier, and extend a target by good pieces and by look-alikes."""

from dataclasses import replace

from pixtrack_ros.errors import TargetError
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.fit.edges import FlatBoxError
from pixtrack_ros.tracking.fit.fitter import Fitter
from pixtrack_ros.tracking.image.frame import Frame, to_gray
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.target import Example, Target
from pixtrack_ros.tracking.verify.coverage import CoverageModel
from pixtrack_ros.tracking.verify.examples import (
    compute_median_image,
    find_shared_region,
    get_example_margin,
)
from pixtrack_ros.tracking.verify.silhouette import find_silhouette
from pixtrack_ros.tracking.verify.verifier import Match, Verifier

_CHECK_SETTINGS = TrackerSettings(min_score=0.0)  # Fixed, so that a file always loads alike.


def make_verifier(target: Target) -> Verifier:
    """Raises TargetError if the target has too few edges."""
    template = Template(target)
    if not target.samples:
        return Verifier(_exclude_table(template))
    pieces = _list_good_pieces(target)
    try:
        merged = _exclude_table(_merge_pieces(template, pieces))
        regions = merged.silhouette, find_shared_region(CoverageModel(merged, 0), pieces)
        merged = merged.restrict(*regions)
        # The taught piece defines the pose, so move the median until that piece measures zero.
        if fit := Fitter(merged).fit_warp(template.patch, template.patch_warp):
            offset = Warp(*fit.warp[:4]).invert().compose(template.patch_warp)
            pieces = [_move_example(piece, offset) for piece in pieces]
            merged = _merge_pieces(template, pieces).restrict(*regions)
        verifier = Verifier(merged)
    except FlatBoxError:
        raise TargetError("the sample shares too few edges with the other pieces") from None
    for match in (_verify_example(verifier, piece) for piece in pieces):
        if match.fit and match.coverage:
            features = verifier.get_feature_model(match.fit.blur_level)
            features.drop_missing_holes(match.coverage, _CHECK_SETTINGS.min_coverage)
    return verifier


def _exclude_table(template: Template) -> Template:
    silhouette = find_silhouette(template) if template.target.mask is None else None
    return template.restrict(silhouette) if silhouette else template


def _merge_pieces(template: Template, pieces: list[Example]) -> Template:
    return Template(replace(template.target, pixels=compute_median_image(template, pieces)))


def _move_example(example: Example, offset: Warp) -> Example:
    return example._replace(warp=example.warp.compose(offset)._replace(bend=example.warp.bend))


def add_sample(target: Target, frame: Frame, match: Match) -> Target:
    return replace(target, samples=(*target.samples, _crop_example(target, frame, match)))


def add_negatives(target: Target, frame: Frame, matches: list[Match]) -> Target:
    negatives = (_crop_example(target, frame, match) for match in matches)
    return replace(target, negatives=(*target.negatives, *negatives))


def separates_examples(target: Target, verifier: Verifier) -> bool:
    """Whether `verifier` rejects every negative, and takes no good piece for one."""
    pieces = _list_good_pieces(target) if target.negatives else []
    reasons = (_verify_example(verifier, piece).reject_reason for piece in pieces)
    return RejectReason.NEGATIVE not in reasons and all(
        _verify_example(verifier, negative).reject_reason for negative in target.negatives
    )


def _list_good_pieces(target: Target) -> list[Example]:
    (x, y), (left, top) = get_box_center(target.box), target.origin
    return [Example(to_gray(target.pixels), Warp(x - left, y - top), 1.0), *target.samples]


def _verify_example(verifier: Verifier, example: Example) -> Match:
    frame, warp = Frame.from_array(example.pixels), example.warp
    return verifier.verify_detection(frame, warp, warp.angle, _CHECK_SETTINGS)


def _crop_example(target: Target, frame: Frame, match: Match) -> Example:
    assert match.fit is not None
    warp, size = match.warp, target.box[2:]
    region = compute_bounds(frame, warp, size, (get_example_margin(size) + 4) * warp.scale)
    pixels = to_gray(frame.read_region(*region)).copy()
    return Example(pixels, warp.with_center(warp.x - region[0], warp.y - region[1]), match.fit.gain)
