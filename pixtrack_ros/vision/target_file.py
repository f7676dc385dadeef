"""Taught targets on disk: a NumPy archive of plain arrays and a JSON header."""

import hashlib
import io
import itertools
import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pixtrack_ros.errors import FileFormatError, SettingError
from pixtrack_ros.tracking.box import parse_box
from pixtrack_ros.tracking.drawing import Drawing
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.settings import parse_region
from pixtrack_ros.tracking.target import Example, Target
from pixtrack_ros.vision.atomic_file import Identity, replace_with_backup

FORMAT_VERSION = 5
MAX_FILE_BYTES = 2**30
_MAX_DIRECTORY_ENTRIES = 10_000
_OPTIONAL_ARRAYS = {"mask", "part"}  # Existing files may hold `part`, which is ignored.

SavedGoal = dict[str, float]


class _UnsupportedFileError(Exception):
    """A file that may be intact, but whose version or size this release does not read."""


def save_target(path: str | Path, target: Target, goal: SavedGoal | None = None) -> Path | None:
    """Replace the file atomically, and keep the old one. Raises OSError or PixtrackError.

    If the file held another target, or an example that `target` lacks, returns its archive path.
    """
    return replace_with_backup(_expand_path(path), encode_target(target, goal), _identify_target)


def encode_target(target: Target, goal: SavedGoal | None) -> bytes:
    """Return the content of a target file. Raises PixtrackError."""
    target.check()  # Otherwise, `load_target` could refuse the new file.
    optional_arrays: dict[str, Any] = {} if target.mask is None else {"mask": target.mask}
    header = {
        "version": FORMAT_VERSION,
        "arrays": list(optional_arrays),
        "image_size": [int(side) for side in target.image_size],
        "origin": [int(coordinate) for coordinate in target.origin],
        "box": parse_box(target.box),
        "search_region": parse_region(target.search_region),
        "goal": _check_goal(goal),
        "plane_normal": target.plane_normal,
        "meters_per_pixel": target.meters_per_pixel,
        "drawing": target.drawing and _encode_drawing(target.drawing),
    }
    arrays: dict[str, Any] = {"pixels": target.pixels, **optional_arrays}
    if target.drawing:
        arrays["vertices"] = np.concatenate(target.drawing.contours).astype(complex)
    for kind, examples in _get_examples(target).items():
        header[kind] = [_encode_example(example) for example in examples]
        arrays |= {f"{kind}_{index}": example.pixels for index, example in enumerate(examples)}
    archive = io.BytesIO()
    np.savez(archive, header=np.array(json.dumps(header)), **arrays)
    if archive.tell() > MAX_FILE_BYTES:
        raise FileFormatError(
            f"the target is too large to save: the limit is {MAX_FILE_BYTES} bytes"
        )
    return archive.getvalue()


def load_target(path: str | Path) -> tuple[Target, SavedGoal | None]:
    """Raises FileNotFoundError, or a PixtrackError that names the file."""
    expanded_path = _expand_path(path)
    try:
        with open(expanded_path, "rb") as file:
            return _read_archive(file)
    except FileNotFoundError:
        raise
    except (_UnsupportedFileError, PermissionError, IsADirectoryError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise FileFormatError(f"cannot use the target file {path}: {cause}") from None
    except Exception as error:  # zipfile, zlib, json and NumPy raise many types for damage.
        raise FileFormatError(
            f"the target file {path} is damaged or is no target file ({error}): "
            "restore its .bak, or teach again"
        ) from None


def list_targets(path: str) -> list[str]:
    """List the files in the directory of `path` with its suffix. Raises OSError or SettingError."""
    file = _expand_path(path)
    with os.scandir(file.parent) as entries:
        first_entries = itertools.islice(entries, _MAX_DIRECTORY_ENTRIES)
        names = (entry.name for entry in first_entries if entry.is_file())
        return sorted(
            name
            for name in names
            if Path(name).suffix == file.suffix and name[0] != "." and name.isprintable()
        )


def _expand_path(path: str | Path) -> Path:
    if "\0" in str(path):
        raise SettingError(f"the target file path {str(path)!r} contains a null character")
    return Path(os.path.expanduser(path))


def _read_archive(file: BinaryIO) -> tuple[Target, SavedGoal | None]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise _UnsupportedFileError(
                f"it unpacks to more than the limit of {MAX_FILE_BYTES} bytes"
            )

        def read_array(name: str) -> np.ndarray:
            return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

        header = json.loads(read_array("header").item())
        if header["version"] not in range(1, FORMAT_VERSION + 1):
            raise _UnsupportedFileError(
                f"it has format version {header['version']}, and this release reads "
                f"up to {FORMAT_VERSION}; use a newer pixtrack, or teach again"
            )
        pixels = Frame.from_array(read_array("pixels")).read_all()
        array_names = set() if header["version"] == 1 else set(header["arrays"])
        if unknown_names := array_names - _OPTIONAL_ARRAYS:
            raise FileFormatError(f"unknown arrays {sorted(unknown_names)}")
        mask = read_array("mask") if "mask" in array_names else None
        samples, negatives = (
            _read_examples(kind, header[kind], read_array) if header["version"] >= 3 else ()
            for kind in ("samples", "negatives")
        )
        entry = header["drawing"] if header["version"] >= 5 else None
        drawing = _decode_drawing(entry, read_array("vertices")) if entry else None

    width, height = map(int, header["image_size"])
    left, top = map(int, header["origin"])
    box, region = parse_box(header["box"]), parse_region(header.get("search_region"))
    normal = header.get("plane_normal") and tuple(header["plane_normal"])
    meters_per_pixel = float(header["meters_per_pixel"]) if header["version"] >= 5 else 0.0
    options = mask, region, samples, negatives, normal, drawing, meters_per_pixel
    target = Target(pixels, (left, top), box, (width, height), *options)
    target.check()
    return target, _check_goal(header["goal"])


def _get_examples(target: Target) -> dict[str, tuple[Example, ...]]:
    """Return the examples by their header key."""
    return {"samples": target.samples, "negatives": target.negatives}


def _encode_example(example: Example) -> dict[str, Any]:
    """Return the header entry. JSON keeps every bit of a Python float."""
    *parameters, bend = example.warp
    return {"warp": [float(value) for value in (*parameters, *bend)], "gain": float(example.gain)}


def _read_examples(
    kind: str, entries: list[dict[str, Any]], read_array: Callable[[str], np.ndarray]
) -> tuple[Example, ...]:
    examples = []
    for index, entry in enumerate(entries):
        x, y, scale, angle, stretch, skew, *bend = map(float, entry["warp"])
        warp = Warp(x, y, scale, angle, stretch, skew, tuple(bend))
        examples.append(Example(read_array(f"{kind}_{index}"), warp, float(entry["gain"])))
    return tuple(examples)


def _encode_drawing(drawing: Drawing) -> dict[str, Any]:
    return {
        "vertex_counts": [len(vertices) for vertices in drawing.contours],
        "placement": [(float(value.real), float(value.imag)) for value in drawing.placement],
        "plane_normal": (drawing.plane_normal.real, drawing.plane_normal.imag),
    }


def _decode_drawing(entry: dict[str, Any], vertices: np.ndarray) -> Drawing:
    *contours, remainder = np.split(vertices.astype(complex), np.cumsum(entry["vertex_counts"]))
    if len(remainder) or len(vertices) != sum(entry["vertex_counts"]):
        raise FileFormatError("the drawing's vertex_counts do not match its vertices")
    placement = tuple(complex(*pair) for pair in entry["placement"])
    return Drawing(tuple(contours), placement, complex(*entry["plane_normal"]))


def _check_goal(goal: SavedGoal | None) -> SavedGoal | None:
    if goal is None:
        return None
    if not all(map(math.isfinite, goal.values())):
        raise FileFormatError("the goal is not finite")
    return {name: float(value) for name, value in goal.items()}


def _identify_target(content: bytes) -> Identity | None:
    """Return a digest of the template, and one of each example. None for a damaged file.

    The goal and the search region are excluded.
    """
    try:
        target, _ = _read_archive(io.BytesIO(content))
    except _UnsupportedFileError:
        return frozenset([content])
    except Exception:
        return None
    layout = target.box, target.origin, target.image_size, target.pixels.shape
    digest = hashlib.sha256(repr(layout).encode())
    digest.update(target.pixels.tobytes())
    if target.mask is not None:
        digest.update(target.mask.tobytes())
    for vertices in target.drawing.contours if target.drawing else ():
        digest.update(vertices.tobytes())
    digests = [digest.digest()]
    for kind, examples in _get_examples(target).items():
        for example in examples:
            description = repr((kind, example.pixels.shape, _encode_example(example))).encode()
            digests.append(hashlib.sha256(description + example.pixels.tobytes()).digest())
    return frozenset(digests)
