"""`pixtrack teach` with samples and negatives, and the near misses of `pixtrack find`."""

import csv
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from example_helpers import BOX, WasherImages
from offline_helpers import get_cli_error, read_csv, run_cli, write_video

from pixtrack_ros.vision.target_file import load_target

TEACH_COMMAND = ("teach", "nominal.png", "--box", BOX, "-o", "part")


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = WasherImages()
    Path("bad").mkdir()
    cv2.imwrite("nominal.png", images.render_nominal())
    cv2.imwrite("wide.png", images.render_wide_bore())
    cv2.imwrite("bad/1.png", images.render_marked())
    cv2.imwrite("bad/2.png", images.render_nominal(None))
    return images


def test_taught_examples_decide_what_is_found(capfd):
    run_cli(capfd, *TEACH_COMMAND)
    result = run_cli(capfd, "find", "wide.png", "--target", "part")
    assert len(result.out.splitlines()) == 1  # Only the header.
    assert result.err.startswith("wide.png (frame 0): rejected at (220.0, 140.0): a match")
    assert "add_sample" in result.err

    result = run_cli(capfd, *TEACH_COMMAND, "--samples", "wide.png", "--negatives", "bad")
    lines = result.out.splitlines()
    assert result.status == 0 and not os.path.exists("part.replaced")
    assert lines[0].startswith("wide.png (frame 0): added a sample at (220.0, 140.0), with score")
    assert lines[1].startswith("bad/1.png (frame 0): added 1 negative; the best match is at (79.")
    assert lines[2].startswith("bad/2.png (frame 1): added no negative")
    result = run_cli(capfd, "find", "wide.png", "--target", "part")
    (row,) = csv.DictReader(result.out.splitlines())
    assert row["state"] == "tracking" and "rejected" not in result.err
    result = run_cli(capfd, "find", "bad", "--target", "part", "-o", "out.csv")
    assert "add_negative" in result.out and not result.err and not read_csv(Path("out.csv"))

    assert "part.replaced" in run_cli(capfd, *TEACH_COMMAND).out


def test_each_frame_of_each_source_is_a_sample(capfd, images):
    write_video("good.mp4", [images.render_nominal(piece=piece) for piece in (1, 2)], [0, 1], 30)
    result = run_cli(capfd, *TEACH_COMMAND, "--samples", "good.mp4", "--samples", "wide.png")
    assert "good.mp4 (frame 1): added a sample" in result.out
    assert len(load_target("part")[0].samples) == 3


def test_topic_applies_only_to_bags(capfd):
    pytest.importorskip("rosbags")
    run_cli(
        capfd,
        "simulate",
        "creep",
        "--shape",
        "washer",
        "--frames",
        1,
        "--size",
        "320x240",
        "-o",
        "bag",
    )
    command = *TEACH_COMMAND, "--topic", "/camera/image_raw", "--samples"
    assert "bag (frame 0): added a sample" in run_cli(capfd, *command, "bag").out
    assert "not a bag" in get_cli_error(capfd, *command, "wide.png")


@pytest.mark.parametrize(
    ("flag", "source", "message"),
    [
        ("--samples", "bad", "bad/2.png (frame 1): no piece"),
        ("--negatives", "nominal.png", "nominal.png (frame 0): the part at"),
        ("--samples", "damaged.png", "damaged.png"),
        ("--negatives", "missing.png", "missing.png does not exist"),
    ],
)
def test_an_unusable_example_writes_no_file(capfd, flag, source, message):
    Path("damaged.png").write_bytes(b"no image")
    assert message in get_cli_error(capfd, *TEACH_COMMAND, flag, source)
    assert not os.path.exists("part")


@pytest.mark.parametrize("flag", ["--samples", "--negatives"])
def test_an_example_is_not_overwritten(capfd, flag):
    assert "overwrite" in get_cli_error(capfd, *TEACH_COMMAND[:-1], "bad/2.png", flag, "bad")


def test_find_reports_at_most_ten_near_misses_per_image(capfd, images):
    cv2.imwrite("tray.png", np.tile(images.render_wide_bore()[90:190, 170:270], (3, 4, 1)))
    run_cli(capfd, *TEACH_COMMAND)
    lines = run_cli(capfd, "find", "tray.png", "--target", "part").err.splitlines()
    assert len(lines) == 12 and all("rejected at" in line for line in lines[:10])
    assert "more rejected" in lines[10]


def test_coverage_and_tilt_are_the_last_columns_and_optional_in_a_baseline(capfd):
    options = "--box", BOX, "--meters-per-pixel", 1e-4
    run_cli(capfd, "track", "nominal.png", *options, "-o", "run.csv")
    (row,) = read_csv(Path("run.csv"))
    assert list(row)[-7:-4] == ["dy_mm", "file", "coverage"] and float(row["coverage"]) > 0.9
    tilt_columns = ["tilt_x", "tilt_y", "sigma_tilt_x", "sigma_tilt_y"]
    assert list(row.items())[-4:] == [(name, "") for name in tilt_columns]
    lines = Path("run.csv").read_text().splitlines()
    Path("old.csv").write_text("\n".join(line.rsplit(",", 5)[0] for line in lines))
    for baseline in "run.csv", "old.csv":
        assert run_cli(capfd, "check", "nominal.png", baseline, *options).status == 0
