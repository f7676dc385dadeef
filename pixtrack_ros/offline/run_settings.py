"""Merges the node's parameter file with command-line flags, for a run without the node."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pixtrack_ros.errors import SettingError
from pixtrack_ros.offline.readers.recording import RecordedFrame, Recording
from pixtrack_ros.settings.schema import check_values, collect_specs
from pixtrack_ros.settings.yaml_file import (
    describe_repetition,
    iter_parameter_sections,
    parse_yaml,
    read_yaml,
)
from pixtrack_ros.station.settings import ROS_PARAMETER_PREFIXES, SETTING_GROUPS, StationSettings
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.metric_pose import GeometrySettings

_SPECS = collect_specs(SETTING_GROUPS)


def merge_values(
    config_file: Path | None,
    node_name: str | None,
    assignments: list[str],
    flags: Mapping[str, Any],
) -> dict[str, Any]:
    """Return parameter values. `flags` override `name=value` assignments, which override the file.

    A flag whose value is None is not set.
    """
    overrides: dict[str, Any] = {}
    for name, value in map(_parse_assignment, assignments):
        if name in overrides and overrides[name] != value:
            raise SettingError(f"--set {describe_repetition(name, overrides[name], value)}")
        overrides[name] = value
    overrides |= {name: flags[name] for name in flags if name in _SPECS and flags[name] is not None}
    overrides = check_values(overrides, SETTING_GROUPS)
    file_values = read_parameters(config_file, node_name) if config_file else {}
    # The lengths are alternatives, as are the target's sources: one override replaces all.
    if any(overrides.get(name) for name in GeometrySettings.LENGTHS):
        file_values |= dict.fromkeys(GeometrySettings.LENGTHS, 0.0) | {"stage_calibration": ""}
    if overrides.get("initial_box") or overrides.get("find_moving_part"):
        file_values |= {"target_file": "", "initial_box": None}
    return file_values | overrides


def iter_calibrated_frames(
    recording: Recording, settings: StationSettings, calibration_file: Path | None
) -> Iterator[RecordedFrame]:
    """Yield the frames with the file's camera, or else the recording's if `settings` need one."""
    geometry = settings.geometry
    needs_camera = (
        geometry.teach_distance or geometry.target_width or settings.inspection.stage_calibration
    )
    if calibration_file is None:
        return recording.iter_with_camera() if needs_camera else iter(recording)
    if not needs_camera:
        raise SettingError("--calibration also needs --teach-distance or --stage-calibration")
    camera = Camera.from_yaml(calibration_file)
    return (recorded._replace(camera=camera) for recorded in recording)


def read_parameters(path: Path, node_name: str | None = None) -> dict[str, Any]:
    """Return the tracker node's parameters. Its own section overrides those under `/**`."""
    content = read_yaml(path)
    try:
        sections = dict(iter_parameter_sections(content))
        if not sections:
            raise SettingError("the file has no ros__parameters section")
        values: dict[str, Any] = {}
        for section_name in _select_sections(sections, node_name):
            values |= sections[section_name]
        tracker_values = {
            name: value
            for name, value in values.items()
            if not str(name).startswith(ROS_PARAMETER_PREFIXES)
        }
        return check_values(tracker_values, SETTING_GROUPS)
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from None


def _select_sections(sections: dict[str, dict], node_name: str | None) -> list[str]:
    """Return the names of the wildcard sections, then that of the tracker's, if it has one."""
    wildcards = [name for name in sections if name.endswith("*")]
    node_names = [name for name in sections if name not in wildcards]
    suffix = "/" + (node_name or "pixtrack").strip("/")
    matches = [name for name in node_names if name.endswith(suffix)]
    if not (matches or node_name):  # The node may have been renamed.
        candidates = [name for name in node_names if "servo" not in name]
        matches = [name for name in candidates if sections[name].keys() & _SPECS]
        if not matches and wildcards:
            return wildcards
        matches = matches or candidates
    if len(matches) != 1:
        raise SettingError(f"select the tracker's section with --node, from {', '.join(sections)}")
    return wildcards + matches


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    if not separator:
        raise SettingError(f"--set takes name=value, not {text!r}")
    return name.rstrip(": "), parse_yaml(value, f"--set {name}") if value else ""
