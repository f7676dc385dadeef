"""`pixtrack find`, and `pixtrack teach` with a mask."""

import csv

import cv2
import numpy as np
import pytest
from offline_helpers import get_cli_error, read_csv, run_cli

from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.vision.target_file import load_target

TAUGHT_POSE, TWIN_POSE = Placement(99.5, 99.5), Placement(240, 160, 1, 2.0)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    rig = Rig("chip", size=(320, 240))
    layouts = {
        "1.png": Layout(TAUGHT_POSE),
        "2.png": Layout(None),
        "=3,é.png": Layout(TAUGHT_POSE, twin=TWIN_POSE),
    }
    for name, layout in layouts.items():
        (tmp_path / "images" / name).write_bytes(cv2.imencode(".png", rig.render(layout))[1])
    return tmp_path


def test_find_writes_a_row_per_instance_and_escapes_file_names(workspace, capfd):
    teach_result = run_cli(capfd, "teach", "images", "--box", "60,60,80,80", "-o", "part")
    assert "nearly symmetric" in teach_result.out
    find_result = run_cli(capfd, "find", "images", "--target", "part", "-o", "out.csv")
    assert find_result.status == 0 and find_result.out.splitlines() == [
        "images/2.png (frame 1): nothing like the target is in view",
        "3 found in 3 images, of which 1 have none",
    ]
    rows = read_csv(workspace / "out.csv")
    assert list(rows[0])[-2:] == ["sigma_angle", "coverage"]
    assert all(0.9 < float(row["coverage"]) <= 1 for row in rows)
    assert [(row["frame"], row["file"], row["instance"]) for row in rows] == [
        ("0", "1.png", "0"),
        ("2", "'=3,é.png", "0"),
        ("2", "'=3,é.png", "1"),
    ]
    assert [float(rows[2][name]) for name in ("cx", "cy", "angle")] == pytest.approx(
        [240, 160, 2], abs=0.1
    )
    limited_result = run_cli(capfd, "find", "images", "--target", "part", "--angle-range", "1,3")
    (row,) = csv.DictReader(limited_result.out.splitlines())
    assert (row["frame"], row["file"], row["instance"]) == ("2", "'=3,é.png", "0")
    for name in "cx", "cy", "angle":
        assert float(row[name]) == pytest.approx(float(rows[2][name]), abs=1e-4)
    assert "overwrite" in get_cli_error(capfd, "find", "images", "--target", "part", "-o", "part")


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_mask_gives_the_box_for_any_channel_count(workspace, capfd, channel_count):
    mask = np.zeros((240, 320, channel_count), np.uint8)
    mask[..., :3] = 255 * (channel_count == 4)  # Transparent pixels may have any color.
    mask[56:144, 56:144] = 255
    mask[90:100, 110:120] = 0
    cv2.imwrite("mask.png", mask)
    assert run_cli(capfd, "teach", "images", "--mask", "mask.png", "-o", "part").status == 0
    target, _ = load_target("part")
    assert (target.box, target.mask.sum()) == ((56, 56, 88, 88), 88 * 88 - 100)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("small.png", "20x10"),
        ("mask.jpg", "PNG"),
        ("none.png", "No such file"),
        ("empty.png", "damaged"),
    ],
)
def test_invalid_mask_is_rejected(workspace, capfd, name, message):
    (workspace / "empty.png").touch()
    for file in "small.png", "mask.jpg":
        cv2.imwrite(file, np.ones((10, 20), np.uint8))
    assert message in get_cli_error(capfd, "teach", "images", "--mask", name, "-o", "part")


def test_progress_bar_does_not_capture_redirected_output(workspace, capfd, monkeypatch):
    run_cli(capfd, "teach", "images", "--box", "60,60,80,80", "-o", "part")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    result = run_cli(capfd, "find", "images/1.png", "--target", "part")
    assert len(list(csv.DictReader(result.out.splitlines()))) == 1
