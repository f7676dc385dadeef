"""Target files that are missing, invalid or damaged."""

import math
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from target_file_helpers import (
    EXAMPLES,
    PIXELS,
    TARGET,
    VALID_WARP,
    assert_equals_target,
    modify_file,
)

from pixtrack_ros import Tracker
from pixtrack_ros.errors import FileFormatError, PixtrackError, SettingError
from pixtrack_ros.vision import target_file
from pixtrack_ros.vision.target_file import list_targets, load_target, save_target


@given(
    pixels=st.tuples(st.integers(0, 24), st.integers(0, 24)),
    origin=st.tuples(st.integers(-9, 30), st.integers(-9, 30)),
)
def test_arrays_of_any_shape_track_or_are_refused(pixels, origin):
    cropped, tracker = PIXELS[: pixels[0], : pixels[1]], Tracker()
    try:
        tracker.resume(replace(TARGET, pixels=cropped, origin=origin))
    except PixtrackError:
        assert tracker.target is None
    else:
        assert np.isfinite(tracker.update(np.tile(PIXELS, (2, 3, 1))[:, :64]).center).all()


def test_a_missing_file_raises_file_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        load_target(tmp_path / "t")


def test_a_path_with_a_null_character_is_a_setting_error():
    for access in load_target, list_targets, lambda path: save_target(path, TARGET):
        with pytest.raises(SettingError, match="null character"):
            access("a\0/b")


@pytest.mark.parametrize(
    ("header_change", "arrays_change", "cause"),
    [
        ({"version": 6}, {}, "format version 6"),
        ({"meters_per_pixel": -1}, {}, "meters_per_pixel"),
        ({"drawing": {"vertex_counts": [4]}}, {"vertices": np.zeros(3, complex)}, "vertex_counts"),
        ({"plane_normal": [0, 0, 0]}, {}, "plane normal"),
        ({"plane_normal": [0, 0]}, {}, "damaged"),
        ({"arrays": ["mask"]}, {}, "damaged"),
        ({"arrays": ["mask"]}, {"mask": np.ones((3, 3), np.uint8)}, "size of its pixels"),
        ({"box": [900, 0, 12, 12]}, {}, "outside"),
        ({"goal": {"x": "left"}}, {}, "damaged"),
        ({}, {"pixels": np.array([{}], dtype=object)}, "pickle"),
        ({}, {"pixels": np.zeros(5, np.uint8)}, "gray"),
        ({"arrays": ["depth"]}, {"depth": np.ones(3)}, "unknown arrays"),
        ({"origin": [40, 16]}, {}, "do not contain its box"),
    ],
)
def test_an_invalid_file_is_refused_with_its_name(tmp_path, header_change, arrays_change, cause):
    save_target(tmp_path / "t.npz", TARGET)
    modify_file(tmp_path / "t.npz", header_change, arrays_change)
    with pytest.raises(FileFormatError, match=f"t.npz.*{cause}"):
        load_target(tmp_path / "t.npz")


def change_warp(index, value):
    return {"warp": [*VALID_WARP[:index], value, *VALID_WARP[index + 1 :]]}


@pytest.mark.parametrize("kind", ["samples", "negatives"])
@pytest.mark.parametrize(
    ("entry_change", "pixels", "cause"),
    [
        (change_warp(3, math.inf), None, "0 is invalid: its warp must be finite"),
        (change_warp(9, math.nan), None, "finite"),
        ({"warp": VALID_WARP[:8]}, None, "4 bend coefficients"),
        ({"warp": None}, None, "damaged"),
        (change_warp(2, 0), None, "implausible"),
        (change_warp(2, 1e3), None, "implausible"),
        (change_warp(4, 5), None, "implausible"),
        (change_warp(7, 1), None, "implausible"),
        (change_warp(0, 24), None, "outside its 24x24 pixels"),
        (change_warp(1, -1), None, "outside its 24x24 pixels"),
        *(({"gain": gain}, None, "gain") for gain in (0, -1, math.nan, 1e300)),
        ({}, np.zeros((24, 24)), "not float64"),
        ({}, PIXELS, "must be gray"),
        ({}, np.zeros((24, 2), np.uint8), "at least 8 px"),
        ({}, np.array([{}], dtype=object), "pickle"),
    ],
)
def test_an_invalid_example_is_refused(tmp_path, kind, entry_change, pixels, cause):
    save_target(path := tmp_path / "t.npz", replace(TARGET, **{kind: EXAMPLES[:1]}))
    entry = {"warp": VALID_WARP, "gain": 1} | entry_change
    modify_file(path, {kind: [entry]}, {} if pixels is None else {f"{kind}_0": pixels})
    with pytest.raises(FileFormatError, match=f"t.npz.*{cause}"):
        load_target(path)


def test_a_file_that_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(target_file, "MAX_FILE_BYTES", 10**5)
    with zipfile.ZipFile(tmp_path / "t", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pixels.npy", bytes(10**6))
    with pytest.raises(FileFormatError, match="limit"):
        load_target(tmp_path / "t")


@pytest.fixture(scope="module")
def intact_file(tmp_path_factory):
    save_target(path := tmp_path_factory.mktemp("damage") / "intact.npz", TARGET, {"x": 1})
    return path


@settings(max_examples=150)
@given(
    index=st.integers(0, 300),
    bit_mask=st.integers(1, 255),
    damage=st.sampled_from(["anywhere", "trailer", "truncated"]),
)
def test_damage_never_gives_another_target(intact_file, index, bit_mask, damage):
    path, content = intact_file.with_name("damaged.npz"), bytearray(intact_file.read_bytes())
    content[-index if damage == "trailer" else index * len(content) // 301] ^= bit_mask
    path.write_bytes(content[: index * 10] if damage == "truncated" else content)
    try:
        loaded, goal = load_target(path)
    except FileFormatError as error:
        assert "damaged.npz" in str(error)
    else:
        assert_equals_target(loaded)
        assert goal == {"x": 1}
