"""A calibration file loads as it was saved, or is reported as damaged."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros.errors import FileFormatError, MotionError
from pixtrack_ros.motion.calibration.file import load_calibration, save_calibration
from pixtrack_ros.motion.calibration.model import Mounting
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.motion.controller import Controller
from pixtrack_ros.motion.settings import ServoSettings

VERSION_1 = Path(__file__).with_name("calibration_version_1.yaml")
VERSION_2 = Path(__file__).with_name("calibration_version_2.yaml")
VERSION_3 = Path(__file__).with_name("calibration_version_3.yaml")


def get_fields(calibration):
    views = {
        name: (view.camera, view.homography.tolist()) for name, view in calibration.views.items()
    }
    return vars(calibration) | {"origin": calibration.origin.tolist(), "views": views}


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_each_format_version_loads_every_value(path):
    homography = yaml.safe_load(VERSION_1.read_text())["trackers"]["t0"]["pixels_to_stage"]
    assert get_fields(load_calibration(str(path))) == {
        "joints": ("x", "y", "theta"),
        "origin": [0.19999993535201363, 0.19999993535177285, 0.19999903403855462],
        "has_turn": True,
        "mounting": Mounting(False, 1),
        "views": {"t0": ("camera", homography)},
        "residual": 2.6854660821702703e-07,
        "delay": 0.07916552133508745,
        "error": None,
    }


def test_a_version_3_file_keeps_its_distortion_and_uncertainty(tmp_path):
    calibration = load_calibration(str(VERSION_3))
    view, entry = calibration.views["t0"], yaml.safe_load(VERSION_3.read_text())["trackers"]["t0"]
    assert (list(view.distortion), view.image_size) == (entry["distortion"], (640, 480))
    assert view.uncertainty.tolist() == entry["uncertainty"] and 0 < calibration.error < 1e-6
    save_calibration(str(tmp_path / "cell.yaml"), calibration)
    assert yaml.safe_load((tmp_path / "cell.yaml").read_text()) == yaml.safe_load(
        VERSION_3.read_text()
    )


NAMES = st.sampled_from(["y", "no", "070", "080", "1e3", "1:30", "~", "<<"]) | st.text(max_size=6)


@settings(max_examples=25)
@given(
    names=st.lists(NAMES, min_size=3, max_size=3, unique=True),
    origin=st.tuples(*3 * [st.floats(-10, 10)]),
    mounting=st.builds(Mounting, st.booleans(), st.sampled_from([1, -1])),
)
def test_a_saved_calibration_loads_unchanged(tmp_path_factory, names, origin, mounting):
    path = str(tmp_path_factory.mktemp("calibration") / "cell.yaml")
    calibration = replace(
        load_calibration(str(VERSION_1)),
        joints=tuple(names),
        origin=np.array(origin),
        mounting=mounting,
        views={name: View(name, np.diag([5e-5, 5e-5, 1])) for name in names},
    )
    save_calibration(path, calibration)
    assert get_fields(load_calibration(path)) == get_fields(calibration)


def test_no_single_bit_flip_loads_as_another_calibration(tmp_path):
    expected = get_fields(load_calibration(str(VERSION_2)))
    original, path = VERSION_2.read_bytes(), tmp_path / "cell.yaml"
    # Every bit of the version and checksum lines, and every 19th bit of the rest.
    header_bits = range(8 * original.index(b"version"), 8 * original.index(b"joints"))
    for bit_index in (*header_bits, *range(0, 8 * len(original), 19)):
        content = bytearray(original)
        content[bit_index // 8] ^= 1 << bit_index % 8
        path.write_bytes(content)
        try:
            assert get_fields(load_calibration(str(path))) == expected
        except FileFormatError as error:
            assert "damaged" in str(error) and str(path) in str(error)
            assert not re.search(r"\wError\b", str(error))


def test_line_endings_comments_and_key_order_do_not_affect_the_checksum(tmp_path):
    text = "\ufeff# Cell 3\n" + yaml.safe_dump(yaml.safe_load(VERSION_2.read_text()))
    (path := tmp_path / "cell.yaml").write_bytes(text.replace("\n", "\r\n").encode())
    assert get_fields(load_calibration(str(path))) == get_fields(load_calibration(str(VERSION_2)))


def test_an_intended_edit_loads_with_checksum_skip_unless_it_is_implausible(tmp_path):
    edited = VERSION_2.read_text().replace("theta]", "rotation]")
    (path := tmp_path / "cell.yaml").write_text(edited)
    with pytest.raises(FileFormatError, match="set checksum to skip"):
        load_calibration(str(path))
    path.write_text(edited := re.sub(r"checksum: \S+", "checksum: skip", edited))
    assert load_calibration(str(path)).joints == ("x", "y", "rotation")
    path.write_text(edited.replace("rotation]", "x]"))
    with pytest.raises(FileFormatError, match="different names"):
        load_calibration(str(path))


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (VERSION_2, "version: 2", "version: 4", "format version 4"),
        (VERSION_2, "version: 2", "version: 1", "unexpected key 'checksum'"),
        (VERSION_2, "version: 2", "version: 0", "version must be 1 or 2 or 3"),
        (VERSION_3, "distortion:", "lens:", "lacks distortion"),
        (VERSION_3, "[640, 480]", "[640, 0]", "image_size"),
        (VERSION_2, "checksum:", "#", "lacks checksum"),
        (VERSION_2, "turn_sense: 1", "turn_sense: -1", "do not match the checksum"),
        (VERSION_1, "version: 1", "version: 2", "lacks checksum"),
        (VERSION_1, "stage_carries: part", "stage_carries: both", "must be part or camera"),
        (VERSION_1, "delay: ", "delay: -", "delay=-0.079"),
        (VERSION_1, "delay: ", "delay: 0.5\ndelay: ", "delay is given twice"),
        (VERSION_1, "origin: [", "origin: [.nan, ", "origin must be 3 finite numbers"),
        pytest.param(VERSION_1, "delay: ", f"delay: {10**400} # ", "finite", id="float overflow"),
        (VERSION_1, "trackers:", "tracker:", "lacks trackers"),
        (VERSION_1, "joints: [", "joints: [[", "not valid YAML"),
        (VERSION_1, ", theta]", "]", "joints has no theta"),
        (VERSION_1, "407e-05", "407e-01", "gives a pixel of"),
        (VERSION_1, "1.0411", "0.0411", "w = 1 nowhere"),
        (VERSION_1, "-0.000175", "-0.100175", "too large"),
    ],
    ids=lambda value: getattr(value, "stem", None),
)
def test_an_invalid_file_is_reported_and_blocks_align(tmp_path, source, old, new, cause):
    (path := tmp_path / "cell.yaml").write_text(source.read_text().replace(old, new))
    with pytest.raises(FileFormatError, match=f"cell.yaml.*{cause}") as raised:
        load_calibration(str(path))
    assert "damaged" in str(raised.value)
    with pytest.raises(MotionError, match=cause):
        Controller(ServoSettings(calibration_file=str(path))).align(0.0)


def test_a_subnormal_perspective_term_is_reported_as_damage(tmp_path):
    content = yaml.safe_load(VERSION_1.read_text())
    content["trackers"]["t0"]["pixels_to_stage"][2] = [1e-320, 0.0, 1 - 1e-10]
    (path := tmp_path / "cell.yaml").write_text(yaml.safe_dump(content))
    with pytest.raises(FileFormatError, match="w = 1 nowhere"):
        load_calibration(str(path))


def test_saving_keeps_the_backup_and_the_calibration_of_another_cell(tmp_path):
    (path := tmp_path / "cell.yaml").write_bytes(VERSION_1.read_bytes())
    calibration = load_calibration(str(path))
    save_calibration(str(path), calibration)
    path.write_text(path.read_text().replace("0.079", "0.078"))
    save_calibration(str(path), calibration)
    assert (tmp_path / "cell.yaml.bak").read_bytes() == VERSION_1.read_bytes()
    assert "0.078" in (tmp_path / "cell.yaml.damaged").read_text()

    for delay in (0.1, 0.2, 0.3):
        save_calibration(str(path), replace(calibration, joints=("a", "b", "c"), delay=delay))
    (archived,) = (tmp_path / "cell.yaml.replaced").iterdir()
    assert get_fields(load_calibration(str(archived))) == get_fields(calibration)
