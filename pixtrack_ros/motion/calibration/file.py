"""A stage calibration on disk, as YAML with a checksum."""

import hashlib
import json
import os
import reprlib
from pathlib import Path
from typing import Any

import numpy as np

from pixtrack_ros.errors import FileFormatError, PixtrackError
from pixtrack_ros.motion.calibration.model import Mounting, StageCalibration
from pixtrack_ros.motion.calibration.plausibility import check_plausibility
from pixtrack_ros.motion.calibration.view import UPDATE_SIZE, View
from pixtrack_ros.settings.yaml_file import format_yaml, parse_yaml, read_yaml
from pixtrack_ros.vision.atomic_file import Identity, replace_with_backup

FORMAT_VERSION = 3
_SKIP_CHECKSUM = "skip"
_HEADER = (
    "# Camera to stage, written by ~/calibrate. Meters, radians and seconds.\n"
    f"# After editing a value, set checksum to {_SKIP_CHECKSUM}.\n"
)
_VERSION_1_KEYS = (
    *("version", "joints", "origin", "has_turn", "stage_carries", "turn_sense"),
    *("residual", "delay", "trackers"),
)
_LENS_KEYS = "image_size", "distortion", "uncertainty"
_MAX_DELAY, _MAX_DISTORTION = 10.0, 2.0


def save_calibration(path: str, calibration: StageCalibration) -> None:
    """Replace the file atomically, and keep the old one. Raises OSError."""
    values = _serialize_calibration(calibration)
    content = {"version": FORMAT_VERSION, "checksum": compute_checksum(values), **values}
    text = _HEADER + format_yaml(content)
    replace_with_backup(Path(os.path.expanduser(path)), text.encode(), _identify_cell)


def load_calibration(path: str) -> StageCalibration:
    """Raises OSError, or FileFormatError naming the file."""
    try:
        content = read_yaml(os.path.expanduser(path))
        if not _is_newer(content):
            return _parse_calibration(content)
    except PixtrackError as error:
        raise FileFormatError(
            f"{path} is damaged or is no stage calibration ({error}): "
            "restore its .bak, or calibrate again"
        ) from None
    raise FileFormatError(
        f"{path} has format version {content['version']}, and this release reads up to "
        f"{FORMAT_VERSION}, so it is newer or damaged: use a newer pixtrack, or calibrate again"
    )


def _serialize_calibration(calibration: StageCalibration) -> dict[str, Any]:
    return {
        "joints": list(calibration.joints),
        "origin": calibration.origin.astype(float).tolist(),
        "has_turn": bool(calibration.has_turn),
        "stage_carries": "camera" if calibration.mounting.carries_camera else "part",
        "turn_sense": int(calibration.mounting.sense),
        "residual": float(calibration.residual),
        "delay": float(calibration.delay),
        **({} if calibration.error is None else {"held_out_error": float(calibration.error)}),
        "trackers": {name: serialize_view(view) for name, view in calibration.views.items()},
    }


def serialize_view(view: View) -> dict[str, Any]:
    """A view from a file of version 1 or 2 has only its camera and its homography."""
    entry = {"camera": view.camera, "pixels_to_stage": view.homography.astype(float).tolist()}
    lens = list(view.image_size), list(view.distortion), view.uncertainty.tolist()
    return entry | (dict(zip(_LENS_KEYS, lens, strict=True)) if view.uncertainty.size else {})


def compute_checksum(values: dict[str, Any]) -> str:
    """Over the values, so that comments, key order and line endings may change."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _is_newer(content: Any) -> bool:
    version = content.get("version") if isinstance(content, dict) else None
    return isinstance(version, int) and version > FORMAT_VERSION


def _parse_calibration(content: Any) -> StageCalibration:
    """Raises FileFormatError."""
    # Version 1 must have no checksum key, so a damaged version cannot disable the checksum.
    is_version_1 = isinstance(content, dict) and content.get("version") == 1
    has_error = isinstance(content, dict) and "held_out_error" in content
    keys = _VERSION_1_KEYS + ("checksum",) * (not is_version_1) + ("held_out_error",) * has_error
    check_keys(content, keys, "the file")
    read_choice(content, "version", tuple(range(1, FORMAT_VERSION + 1)))
    joints, trackers = content["joints"], content["trackers"]
    if not (isinstance(joints, list) and all(isinstance(name, str) for name in joints)):
        raise FileFormatError("joints must be a list of names")
    if not (isinstance(trackers, dict) and trackers):
        raise FileFormatError("trackers must have an entry for each tracker")
    residual, delay = (float(read_array(content, key, ())) for key in ("residual", "delay"))
    if not (residual >= 0 and 0 <= delay < _MAX_DELAY):
        raise FileFormatError(f"residual={residual:g} or delay={delay:g} is out of range")
    calibration = StageCalibration(
        tuple(joints),
        read_array(content, "origin", (3,)),
        read_choice(content, "has_turn", (False, True)),
        Mounting(
            read_choice(content, "stage_carries", ("part", "camera")) == "camera",
            read_choice(content, "turn_sense", (1, -1)),
        ),
        {str(name): parse_view(entry, str(name)) for name, entry in trackers.items()},
        residual,
        delay,
        abs(float(read_array(content, "held_out_error", ()))) if has_error else None,
    )
    if is_version_1 or content["checksum"] == _SKIP_CHECKSUM:
        check_plausibility(calibration)
    elif content["checksum"] != compute_checksum(_serialize_calibration(calibration)):
        raise FileFormatError(
            "the values do not match the checksum; after an intended edit, "
            f"set checksum to {_SKIP_CHECKSUM}"
        )
    return calibration


def parse_view(entry: Any, tracker_name: str) -> View:
    """Raises FileFormatError."""
    has_lens = isinstance(entry, dict) and not entry.keys().isdisjoint(_LENS_KEYS)
    keys = ("camera", "pixels_to_stage") + _LENS_KEYS * has_lens
    check_keys(entry, keys, f"tracker {tracker_name!r}")
    homography = read_array(entry, "pixels_to_stage", (3, 3))
    if not np.linalg.slogdet(homography)[0]:
        raise FileFormatError(f"pixels_to_stage of tracker {tracker_name!r} is singular")
    if not isinstance(entry["camera"], str):
        raise FileFormatError(f"camera of tracker {tracker_name!r} must be text")
    if not has_lens:
        return View(entry["camera"], homography)
    size, distortion = read_array(entry, "image_size", (2,)), read_array(entry, "distortion", (4,))
    if size.min() < 1 or (size % 1).any() or abs(distortion).max() > _MAX_DISTORTION:
        raise FileFormatError(
            f"image_size or distortion of tracker {tracker_name!r} is out of range"
        )
    uncertainty = read_array(entry, "uncertainty", (UPDATE_SIZE, UPDATE_SIZE))
    image_size = int(size[0]), int(size[1])
    return View(entry["camera"], homography, image_size, tuple(distortion.tolist()), uncertainty)


def check_keys(mapping: Any, expected_keys: tuple[str, ...], owner: str) -> None:
    keys = list(mapping) if isinstance(mapping, dict) else []
    if missing := [key for key in expected_keys if key not in keys]:
        raise FileFormatError(f"{owner} lacks {', '.join(missing)}")
    if unknown := [key for key in keys if key not in expected_keys]:
        raise FileFormatError(f"{owner} has the unexpected key {reprlib.repr(unknown[0])}")


def read_choice(mapping: dict[str, Any], key: str, choices: tuple[Any, ...]) -> Any:
    if mapping[key] not in choices:
        allowed = " or ".join(str(choice).lower() for choice in choices)
        raise FileFormatError(f"{key} must be {allowed}, not {reprlib.repr(mapping[key])}")
    return choices[choices.index(mapping[key])]


def read_array(mapping: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(mapping[key], float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        expected = f"{'x'.join(map(str, shape))} finite numbers" if shape else "a finite number"
        raise FileFormatError(f"{key} must be {expected}, not {reprlib.repr(mapping[key])}")
    return array


def _identify_cell(text: bytes) -> Identity | None:
    """Equal for calibrations of the same joints and trackers. None for a damaged file."""
    try:
        content = parse_yaml(text, "the file")
        if _is_newer(content):
            return frozenset([text])
        calibration = _parse_calibration(content)
    except PixtrackError:
        return None
    return frozenset([json.dumps([calibration.joints, sorted(calibration.views)]).encode()])
