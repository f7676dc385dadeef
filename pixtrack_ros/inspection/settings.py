"""The tolerances of an inspection."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.schema import DECIMAL_COMMA_HINT, Settings, Spec, setting, split_list

_OVERRIDE_PATTERN = re.compile(r"((?:hole[1-9]\d*|outline)(?:\.[a-z]+)?)=(.*)")
_OVERRIDE_FORM = "expected a list such as [hole1.diameter=0.0001, hole2=0.0002], in meters"
_OVERRIDE_SPEC = Spec(0.0, "", (1e-9, 1.0))
_MAX_TOLERANCE_FRACTION = 0.1  # Of the part's size. A larger one was typed in millimeters.


def _parse_overrides(value: Any) -> tuple[str, ...]:
    """Return `name=meters` items. A mapping is refused, since ROS cannot pass one to the node."""
    if isinstance(value, Mapping):
        raise SettingError(f"{_OVERRIDE_FORM}, not a mapping")
    items = [value] if isinstance(value, str) else split_list(value or ())
    tolerances: dict[str, float] = {}
    for item in split_list(re.sub(r"\s*=\s*", "=", ",".join(map(str, items)).lower())):
        if not (match := _OVERRIDE_PATTERN.fullmatch(item)):
            raise SettingError(f"{_OVERRIDE_FORM}, not {item!r}; {DECIMAL_COMMA_HINT}")
        try:
            tolerance = _OVERRIDE_SPEC.check(match[1], match[2])
        except SettingError as error:
            raise SettingError(f"{error}; {DECIMAL_COMMA_HINT}") from None
        if tolerances.setdefault(match[1], tolerance) != tolerance:
            raise SettingError(f"{match[1]} is given twice: remove one")
    return tuple(f"{name}={tolerance!r}" for name, tolerance in tolerances.items())


@dataclass(frozen=True)
class InspectionSettings(Settings):
    tolerance: float = setting(
        0.0, "How far an inspected feature may be from nominal, ± meters.", limits=(0.0, 1.0)
    )
    feature_tolerances: tuple[str, ...] = setting(
        (),
        "Overrides of tolerance, such as `[hole1.diameter=0.0001, hole2=0.0002]`.",
        parse=_parse_overrides,
    )
    stage_calibration: str = setting(
        "", "The servo's calibration file, if an inspection is to take its lengths from it."
    )

    def resolve_tolerances(self, names: Sequence[str], part_size: float) -> dict[str, float]:
        """Return the tolerance of each feature in `names`. Raises SettingError."""
        if not self.tolerance:
            raise SettingError("an inspection needs a tolerance, in meters")
        pairs = (item.split("=") for item in self.feature_tolerances)
        overrides = {name: float(value) for name, value in pairs}
        groups = [name.partition(".")[0] for name in names]
        if unknown := overrides.keys() - {*names, *groups}:
            raise SettingError(
                f"feature_tolerances names {min(unknown)}, which this part lacks: it has "
                f"{len(set(groups)) - 1} holes, with features such as {', '.join(names[-4:])}"
            )
        for name, tolerance in {"tolerance": self.tolerance, **overrides}.items():
            if tolerance > _MAX_TOLERANCE_FRACTION * part_size:
                raise SettingError(
                    f"{name}={tolerance:g} is {1000 * tolerance:g} mm, on a part of "
                    f"{1000 * part_size:.3g} mm: give it in meters"
                )
        return {
            name: overrides.get(name, overrides.get(group, self.tolerance))
            for name, group in zip(names, groups, strict=True)
        }
