"""The settings schema, from which validation, ROS parameters and the reference tables derive."""

import difflib
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from pixtrack_ros.errors import PixtrackError, SettingError

SettingsT = TypeVar("SettingsT", bound="Settings")

DECIMAL_COMMA_HINT = "a decimal comma is not accepted, so write 0.5 for 0,5"


@dataclass(frozen=True)
class Spec:
    """One setting's default, description and allowed values."""

    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    parse: Callable[[Any], Any] | None = None
    """Replaces the built-in validation. It raises PixtrackError for an invalid value."""

    def check(self, name: str, value: Any) -> Any:
        """Return `value` converted to the setting's type. Raises SettingError."""
        if self.parse is not None:
            try:
                return self.parse(value)
            except PixtrackError as error:
                raise SettingError(f"{name}: {error}") from None
        if isinstance(value, str) and not isinstance(self.default, str):
            value = _parse_scalar(value)
        is_boolean = isinstance(value, (bool, np.bool_))
        if isinstance(self.default, bool):
            if not is_boolean:
                raise SettingError(f"{name} must be true or false, not {value!r}")
            return bool(value)
        if isinstance(self.default, str):
            if not isinstance(value, str):
                cause = "but has no value" if value is None else f"not {value!r}: put it in quotes"
                raise SettingError(f"{name} must be text, {cause}")
            if self.choices and value.lower() not in self.choices:
                raise SettingError(
                    f"{name} must be one of {', '.join(self.choices)}, not {value!r}"
                )
            return value.lower() if self.choices else value
        assert self.limits is not None, f"{name} declares no limits"
        min_value, max_value = self.limits
        is_number = isinstance(value, numbers.Real) and not is_boolean
        if not (is_number and min_value <= value <= max_value):
            has_comma = isinstance(value, str) and re.search(r"\d,\d", value)
            hint = f"; {DECIMAL_COMMA_HINT}" if has_comma else ""
            raise SettingError(
                f"{name} must be a number from {min_value:g} to {max_value:g}, not {value!r}{hint}"
            )
        if isinstance(self.default, int) and float(value) % 1:
            raise SettingError(f"{name} must be an integer, not {value!r}")
        return type(self.default)(value)


def _parse_scalar(text: str) -> Any:
    """Return `text` as a number or a boolean, or unchanged if it is neither."""
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.strip().lower(), text)


def setting(default: Any, description: str, **constraints: Any) -> Any:
    """Return a dataclass field with a `Spec`. `constraints` is `limits`, `choices` or `parse`."""
    return field(default=default, metadata={"spec": Spec(default, description, **constraints)})


def split_list(value: Any) -> list[Any]:
    """Return the items of a list, or of text such as `a,b,c`. Raises SettingError."""
    if isinstance(value, str):
        return re.findall(r"[^\s,;\[\]()]+", value)
    try:
        return list(value)
    except TypeError:
        raise SettingError(f"expected a list, or comma-separated text, not {value!r}") from None


def parse_numbers(value: Any, counts: Collection[int], expected_form: str) -> tuple[float, ...]:
    """Parse a list or text whose item count is in `counts`.

    Raises SettingError, whose message begins with `expected_form`.
    """
    try:
        items = split_list(value)
        # YAML reads `no` and `on` as booleans, which float() would accept.
        parsed = tuple(float(item) for item in items if not isinstance(item, bool))
    except (TypeError, ValueError, OverflowError):
        raise SettingError(f"{expected_form}, not {value!r}") from None
    if len(parsed) == len(items) and len(parsed) in counts:
        return parsed
    # Each decimal comma splits one number into two.
    hint = f"; {DECIMAL_COMMA_HINT}" if len(parsed) > min(counts) else ""
    raise SettingError(f"{expected_form}, not {value!r}{hint}")


@dataclass(frozen=True)
class Settings:
    """Base class of every group of settings. An instance is always valid."""

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            object.__setattr__(self, name, spec.check(name, getattr(self, name)))

    @classmethod
    def get_specs(cls) -> dict[str, Spec]:
        return {entry.name: entry.metadata["spec"] for entry in fields(cls)}

    @classmethod
    def from_values(cls: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
        """Build from the values that a user set. An unknown name is an error."""
        return cls(**check_values(values, [cls]))

    @classmethod
    def select_from(cls: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
        """Build from the `values` that belong to this group, and ignore the others."""
        return cls.from_values({name: values[name] for name in cls.get_specs() if name in values})


def collect_specs(groups: Iterable[type[Settings]]) -> dict[str, Spec]:
    return {name: spec for group in groups for name, spec in group.get_specs().items()}


def check_values(values: Mapping[str, Any], groups: Iterable[type[Settings]]) -> dict[str, Any]:
    """Convert each value to its setting's type. Raises SettingError, also for an unknown name."""
    specs = collect_specs(groups)
    for name in values:
        if name not in specs:
            closest_name = difflib.get_close_matches(str(name).lower(), specs, n=1, cutoff=0.0)[0]
            raise SettingError(f"unknown setting {name!r}; did you mean {closest_name!r}?")
    return {name: specs[name].check(name, value) for name, value in values.items()}
