"""`pixtrack track`, and the error handling that all commands share."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from offline_helpers import (
    BOX,
    FRAME_COUNT,
    get_cli_error,
    get_scene_frames,
    make_bag,
    make_image_directory,
    read_csv,
    run_cli,
    skip_plot_rendering,
)

from pixtrack_ros import Tracker
from pixtrack_ros.cli.main import main
from pixtrack_ros.offline.readers.sources import open_source


@pytest.fixture(scope="module")
def shared_bag(tmp_path_factory):
    return make_bag(tmp_path_factory.mktemp("track") / "bag")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, shared_bag):
    """The working directory, with a copy of the bag."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    shutil.copytree(shared_bag, "bag")


def test_csv_is_deterministic_and_matches_the_api(capfd, tmp_path):
    for name in ("a.csv", "b.csv"):
        status, out, err = run_cli(capfd, "track", "bag", "--box", BOX, "-o", name)
        assert (status, err) == (0, "") and out.startswith(
            f"{FRAME_COUNT} frames: {FRAME_COUNT} tracking"
        )
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    tracker = Tracker()
    for row, (frame, stamp, *_) in zip(
        read_csv(tmp_path / "a.csv"), open_source("bag"), strict=True
    ):
        estimate = (
            tracker.update(frame, stamp) if tracker.target else tracker.init(frame, BOX, stamp)
        )
        expected = [stamp, *estimate.box, *estimate.center, estimate.scale, estimate.angle]
        columns = ["stamp", "x", "y", "w", "h", "cx", "cy", "scale", "angle"]
        assert [float(row[name]) for name in columns] == pytest.approx(expected, abs=1e-6)


def test_calibration_comes_from_the_bag_or_a_file(capfd, tmp_path):
    (tmp_path / "camera.yaml").write_text(
        "image_width: 320\nimage_height: 240\ndistortion_coefficients: {data: []}\n"
        "camera_matrix: {data: [400, 0, 99.5, 0, 400, 99.5, 0, 0, 1]}\n"
        "projection_matrix: {data: []}"
    )
    command = ["track", "bag", "--box", BOX, "--target-width", 0.05, "-o", "a.csv"]
    for options, expected in (
        ([], [-0.0375, -0.0125, 0.5]),
        (["--calibration", "camera.yaml"], [0, 0, 0.25]),
    ):
        assert run_cli(capfd, *command, *options).status == 0
        row = read_csv(tmp_path / "a.csv")[0]
        assert [float(row[name]) for name in ("x_m", "y_m", "z_m")] == pytest.approx(
            expected, abs=1e-5
        )


def test_missing_calibration_keeps_pixel_columns_and_is_reported(capfd, tmp_path):
    directory = make_image_directory(tmp_path / "frames")
    result = run_cli(capfd, "track", directory, "--box", BOX, "--teach-distance", 1, "-o", "a.csv")
    assert result.status == 0 and "--calibration" in result.out
    assert {(row["state"], row["x_m"]) for row in read_csv(tmp_path / "a.csv")} == {
        ("tracking", "")
    }


def test_target_file_is_loaded_unless_a_box_overrides_it(capfd, tmp_path):
    assert run_cli(capfd, "teach", "bag", "--box", BOX, "-o", "part").status == 0
    (tmp_path / "rig.yaml").write_text("/**: {ros__parameters: {target_file: part}}")
    for options in (["--target", "part"], ["--config", "rig.yaml"]):
        assert run_cli(capfd, "track", "bag", "-o", "a.csv", *options).status == 0
        last_row = read_csv(tmp_path / "a.csv")[-1]
        assert float(last_row["cx"]) == pytest.approx(
            get_scene_frames()[-1].truth.center[0], abs=0.1
        )
    run_cli(capfd, "track", "bag", "-o", "a.csv", "--config", "rig.yaml", "--box", "70,70,50,50")
    assert float(read_csv(tmp_path / "a.csv")[0]["w"]) == pytest.approx(50, abs=0.01)


def test_teach_reports_missing_display_and_frame(capfd, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "--box X,Y,W,H" in get_cli_error(capfd, "teach", "bag", "-o", "part")
    assert "no frame 99" in get_cli_error(capfd, "teach", "bag", "-o", "part", "--frame", 99)


def test_report_is_self_contained_and_escapes_names(capfd, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    bag = make_bag(tmp_path / "<script>", scene_name="blackout")
    result = run_cli(capfd, "track", bag, "--box", BOX, "--report", "a.html", "--video", "a.mp4")
    assert result.status == 0
    page = (tmp_path / "a.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:') > 5
    assert "<td>4 to " in page and "<td>algorithm</td><td>sstm</td>" in page
    assert open_source("a.mp4").frame_count == FRAME_COUNT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere", "--box", BOX], "nowhere does not exist"),
        (["empty.mcap", "--box", BOX], "empty.mcap is empty"),
        (["empty", "--box", BOX], "neither images nor a bag"),
        (["bag/truth.csv", "--box", BOX], "not a video, bag or image"),
        (["bag", "--box", BOX, "--topic", "/other"], "/camera/image_raw"),
        (["bag", "--box", "900,0,50,50"], "outside the 320x240 image"),
        (["bag", "--box", "1,2,3"], "four numbers"),
        (["bag"], "no target"),
        (["bag", "--target", "gone"], "gone: No such file"),
        (["bag", "--target", "bag/truth.csv"], "no target file"),
        (["bag", "--box", BOX, "--algorithm", "kcf"], "one of sstm"),
        (["bag", "--box", BOX, "--set", "refien=false"], "did you mean 'refine'"),
        (["bag", "--box", BOX, "--calibration", "c.yaml"], "--target-width"),
        (["bag", "--box", BOX, "--video", "a.gif"], "must end in .mp4"),
        (["bag", "--box", BOX, "--video", "no/a.mp4"], "no directory no"),
        (["bag", "--box", BOX, "--report", "empty"], "Is a directory"),
        (["bag", "--box", BOX, "--report", "./kept.csv"], "the other output"),
    ],
)
def test_startup_error_is_one_line_and_preserves_the_output(capfd, tmp_path, arguments, message):
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "kept.csv").write_text("previous content")
    assert message in get_cli_error(capfd, "track", *arguments, "-o", "kept.csv")
    assert (tmp_path / "kept.csv").read_text() == "previous content"


@pytest.mark.parametrize("command", ["track", "teach"])
@pytest.mark.parametrize("output", ["bag/bag.mcap", "bag/metadata.yaml", "soft", "hard"])
def test_output_never_overwrites_an_input(capfd, command, output):
    os.symlink("bag/bag.mcap", "soft")
    os.link("bag/bag.mcap", "hard")
    assert "would overwrite the input" in get_cli_error(
        capfd, command, "bag", "--box", BOX, "-o", output
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"junk", "frame5.bmp"), (cv2.imencode(".png", np.eye(99, dtype=np.uint8))[1], "99x99")],
    ids=["damaged", "another size"],
)
def test_late_error_preserves_written_rows(capfd, tmp_path, content, message):
    directory = make_image_directory(tmp_path / "frames")
    (directory / "frame5.bmp").write_bytes(bytes(content))
    assert message in get_cli_error(capfd, "track", directory, "--box", BOX, "-o", "a.csv")
    assert len(read_csv(tmp_path / "a.csv")) == 5


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_preserves_written_rows(tmp_path, stop_signal):
    blocking_file = make_image_directory(tmp_path / "frames") / "frame5.bmp"
    blocking_file.unlink()
    os.mkfifo(blocking_file)
    process = subprocess.Popen(
        [sys.executable, "-m", "pixtrack_ros", "track", "frames", "--box", BOX, "-o", "a.csv"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(blocking_file, "wb"):  # Returns once the command has reached this frame.
        process.send_signal(stop_signal)
    assert process.communicate(timeout=30)[1] == b"pixtrack: interrupted\n"
    assert process.returncode == 130
    assert len(read_csv(tmp_path / "a.csv")) == 5


def test_simulate_rejects_an_existing_directory(capfd):
    assert "already exists" in get_cli_error(capfd, "simulate", "-o", "bag")


def test_demo_without_rclpy_names_the_remedy(capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    assert "make demo" in get_cli_error(capfd, "demo")


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_full_disk_during_video_output_is_an_error(capfd, monkeypatch, name):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # The limit could truncate a .pyc file.
    # Python ignores SIGXFSZ, so a write beyond this limit fails as on a full disk.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        result = run_cli(capfd, "track", "bag", "--box", BOX, "--video", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 2 and "disk full" in result.err
    assert not os.path.exists(name) or cv2.VideoCapture(name).read()[0]


def test_unexpected_exception_is_not_reported_as_a_user_error(monkeypatch):
    monkeypatch.setattr("pixtrack_ros.cli.track.run_command", lambda args: int("bug"))
    with pytest.raises(ValueError, match="invalid literal"):
        main(["track", "bag"])


def test_track_does_not_import_optional_libraries():
    script = "import sys, pixtrack_ros.cli.arguments, pixtrack_ros.cli.track; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"jinja2", "matplotlib", "natsort", "PIL", "rich", "rosbags"} & set(modules)
