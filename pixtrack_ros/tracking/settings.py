"""The tracker's settings, and the presets that reproduce the papers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.schema import Settings, parse_numbers, setting, split_list
from pixtrack_ros.tracking.box import Box, parse_optional_box
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import RejectReason

_RANGE_TOLERANCE = 0.005  # In scale or radians, so that noise does not reject a part at a limit.
_AS_PUBLISHED = {"refine": False, "judge": False}
_SSTM = {**_AS_PUBLISHED, "template": "pixels", "template_memory": 0.7, "scale_step": 0.05}
_SAOTPFW = {**_AS_PUBLISHED, "predict": False, "color_weights": "ratio"}
_CBWH = {**_SAOTPFW, "pixel_weights": False, "scale_step": 0.0}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "sstm": {
        "default": {},
        "paper": _SSTM,
        "tm": {**_SSTM, "template_memory": 1.0, "scale_step": 0.0, "whole_frame": True},
    },
    "saotpfw": {
        "default": {},
        "paper": _SAOTPFW,
        "cbwh": _CBWH,
        "meanshift": {**_CBWH, "background_weights": False},
    },
    "fused": {"default": {}},
}


def _make_range_parser(low: float, high: float) -> Callable[[Any], tuple[float, float] | None]:
    def parse_range(value: Any) -> tuple[float, float] | None:
        if value is None or not split_list(value):
            return None
        expected_form = f"a range is min,max, from {low:.3g} to {high:.3g}"
        minimum, maximum = parse_numbers(value, [2], expected_form)
        if not low <= minimum <= maximum <= high:
            raise SettingError(f"{expected_form}, not {value!r}")
        return minimum, maximum

    return parse_range


def parse_region(value: Any) -> Box | None:
    box = parse_optional_box(value)
    if box and not min(box[2:]) > 0:
        raise SettingError(f"a region needs a width and a height above 0, not {value!r}")
    return box


@dataclass(frozen=True)
class TrackerSettings(Settings):
    algorithm: str = setting("sstm", "The method that locates the target.", choices=tuple(PRESETS))
    preset: str = setting(
        "default",
        "A named set of the settings below. An explicit setting overrides it.",
        choices=("default", "paper", "tm", "cbwh", "meanshift"),
    )
    predict: bool = setting(
        True, "Center the search window on the predicted position, not the last one."
    )
    refine: bool = setting(True, "Refine the pose by a sub-pixel fit to the template.")
    judge: bool = setting(
        True,
        "Reject what is not the target. If false, every frame tracks, "
        "within search_region and the ranges.",
    )
    min_score: float = setting(0.65, "Minimum score of a rigid target.", limits=(0.0, 1.0))
    min_coverage: float = setting(
        0.75, "The fraction of the taught edges that a new detection must show.", limits=(0.0, 1.0)
    )
    shape_tolerance: float = setting(
        0.02,
        "How far an edge may lie from the taught one, as a fraction of the box's side.",
        limits=(0.001, 0.1),
    )
    search_region: Box | None = setting(
        None,
        "The region x,y,w,h that must contain the target's center. Empty: the whole image.",
        parse=parse_region,
    )
    scale_range: tuple[float, float] | None = setting(
        None,
        "min,max of the scale. Empty: near the observed scales first, then 0.28 to 2.5.",
        parse=_make_range_parser(0.1, 10),
    )
    angle_range: tuple[float, float] | None = setting(
        None,
        "min,max of the angle from the taught orientation, rad. Empty: any.",
        parse=_make_range_parser(-6.3, 6.3),
    )
    max_tilt: float = setting(
        0.67,
        "The largest tilt from the taught view that a search accepts, rad.",
        limits=(0.0, 1.1),
    )
    coast_time: float = setting(
        0.3, "Seconds without the target before coasting becomes lost.", limits=(0.0, 0.3)
    )
    scale_step: float = setting(
        0.035, "Step of the scale pool. 0 keeps the size, unless refined.", limits=(0.0, 0.2)
    )
    template: str = setting(
        "filter",
        "SSTM: match a correlation filter over gradients, or the paper's raw pixels.",
        choices=("filter", "pixels"),
    )
    template_memory: float = setting(
        0.96, "SSTM: weight of the old template in each update (the paper's λ).", limits=(0.0, 1.0)
    )
    whole_frame: bool = setting(False, "SSTM with pixels: search the whole frame, not a window.")
    color_weights: str = setting(
        "likelihood",
        "SAOTPFW: weight colors by likelihood against the background, or by the paper's ratio.",
        choices=("likelihood", "ratio"),
    )
    pixel_weights: bool = setting(
        True, "SAOTPFW with ratio: give more weight to central pixels and to salient colors."
    )
    background_weights: bool = setting(True, "SAOTPFW with ratio: suppress background colors.")

    def is_position_allowed(self, warp: Warp) -> bool:
        if not self.search_region:
            return True
        x, y, width, height = self.search_region
        return -0.5 <= warp.x - x <= width - 0.5 and -0.5 <= warp.y - y <= height - 0.5

    def is_angle_allowed(self, angle: float, margin: float = 0.0) -> bool:
        if not self.angle_range:
            return True
        min_angle, max_angle = self.angle_range
        deviation = math.remainder(angle - (min_angle + max_angle) / 2, math.tau)
        return abs(deviation) <= (max_angle - min_angle) / 2 + margin

    def find_range_violation(self, warp: Warp, has_angle: bool) -> RejectReason | None:
        """Return which of search_region, scale_range and angle_range `warp` violates, if any."""
        if not self.is_position_allowed(warp):
            return RejectReason.OUTSIDE_SEARCH_REGION
        min_scale, max_scale = self.scale_range or (0.0, math.inf)
        if not min_scale - _RANGE_TOLERANCE <= warp.scale <= max_scale + _RANGE_TOLERANCE:
            return RejectReason.OUTSIDE_SCALE_RANGE
        if has_angle and not self.is_angle_allowed(warp.angle, _RANGE_TOLERANCE):
            return RejectReason.OUTSIDE_ANGLE_RANGE
        return None

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "TrackerSettings":
        settings = super().from_values(values)
        presets = PRESETS[settings.algorithm]
        if settings.preset not in presets:
            raise SettingError(
                f"{settings.algorithm} has no preset {settings.preset!r}; "
                f"it has {', '.join(presets)}"
            )
        return cls(**{**presets[settings.preset], **values})
