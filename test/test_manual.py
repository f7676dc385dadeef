"""Runs the manual's samples and commands, except those that need hardware."""

import os
import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from inspection_helpers import render_image, save_images
from offline_helpers import run_cli, skip_plot_rendering, write_video

from pixtrack_ros.cli.main import main
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.settings.yaml_file import parse_yaml
from pixtrack_ros.sim.backlit import make_document
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.sim.scenes import make_scene

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These set up a machine or need a full ROS installation. Only their arguments are checked.
SKIPPED_PROGRAMS = {
    "cd",
    "colcon",
    "export",
    "make",
    "pip",
    "pixtrack()",
    "python",
    "python3",
    "ros2",
}
SKIPPED_PROGRAMS |= {"env", "rosdep", "source", "ssh", "sudo"}


def find_code_blocks(page, *languages):
    return re.findall(rf"(?ms)^ *```(?:{'|'.join(languages)})\n(.*?)^ *```", page.read_text())


def iter_commands(page):
    """Yield each shell command's words, and its source line."""
    for line in "".join(find_code_blocks(page, "sh", "bash")).replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            if words := shlex.split(command, comments=True):
                yield words, line


def parametrize_pages(*languages):
    pages = [page for page in PAGES if find_code_blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    """The files that the manual's samples assume."""
    pytest.importorskip("rosbags")
    directory = tmp_path_factory.mktemp("manual")
    main(["simulate", "creep", "--frames", "4", "-o", str(directory / "job")])
    main(
        [
            "teach",
            str(directory / "job"),
            "--box",
            "220,180,80,80",
            "-o",
            str(directory / "part.npz"),
        ]
    )
    mask = np.zeros((480, 640), np.uint8)
    cv2.imwrite(str(directory / "mask.png"), cv2.circle(mask, (260, 220), 44, 255, -1))
    rig = Rig("plate", size=(480, 200))
    images = [rig.render(Layout(Placement(159.5, 119.5 + 0.1 * index))) for index in range(3)]
    write_video(directory / "shaker.mp4", images, range(3), 500)
    cv2.imwritemulti(str(directory / "tensile.tif"), images)
    make_document().saveas(directory / "plate.dxf")
    cv2.imwrite(str(directory / "good.png"), render_image())
    save_images(directory / "pieces", [render_image(cuts=())])
    (directory / "returns").mkdir()
    cv2.imwrite(str(directory / "returns/1.png"), images[0])
    (directory / "my_bag").symlink_to("job")
    (directory / "config").symlink_to(ROOT / "config")
    (directory / "sequences/one/img").mkdir(parents=True)
    for index, scene_frame in enumerate(make_scene("creep", 2)):
        cv2.imwrite(str(directory / f"sequences/one/img/{index}.png"), scene_frame.image)
    (directory / "sequences/one/groundtruth_rect.txt").write_text(2 * "220,180,80,80\n")
    return directory


@parametrize_pages("python")
def test_python_samples_run(page, sample_directory, monkeypatch):
    if page.name == "production.md":
        pytest.skip("it needs a cell, so test/ros/test_cell.py runs it")
    if page.name == "robot.md":
        pytest.skip("it needs an arm, so test/ros/test_robot_node.py runs it")
    monkeypatch.chdir(sample_directory)
    namespace = {}
    for block in find_code_blocks(page, "python"):
        exec(block, namespace)
    assert namespace["tracker"].target is not None


@parametrize_pages("sh", "bash")
def test_pixtrack_commands_run(page, sample_directory, monkeypatch, capfd):
    monkeypatch.chdir(sample_directory)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # `eval` starts a process for each core.
    skip_plot_rendering(monkeypatch)
    for (program, *arguments), line in iter_commands(page):
        if program == "pixtrack":
            result = run_cli(capfd, *arguments)
            assert result.status == ("fails" in line), (line, result)
        elif program == "cp":
            shutil.copy(*arguments)
        else:
            assert program in SKIPPED_PROGRAMS, line


@parametrize_pages("sh", "bash")
def test_other_commands_refer_to_existing_names(page):
    reference = (ROOT / "docs/reference.md").read_text()
    for words, line in iter_commands(page):
        if words[:3] == ["ros2", "launch", "pixtrack_ros"]:
            (row,) = re.findall(rf"(?m)^\| `{words[3]}` .*", reference)
            assert (ROOT / "launch" / words[3]).exists()
            source = "".join(file.read_text() for file in ROOT.glob("launch/*.launch.py"))
            source += (ROOT / "pixtrack_ros/ros/process/launching.py").read_text()
            for name in (word.partition(":=")[0] for word in words[4:]):
                assert f'"{name}"' in source and f"`{name}`" in reference, (row, name)
        elif words[0] == "ros2":
            for name in re.findall(r"/pixtrack\w*/(\w+)", line):
                assert f"`~/{name}`" in reference, line
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        for path in re.findall(r"\b(?:benchmarks|config)/\w+\.\w+", line):
            assert (ROOT / path).exists(), line


def test_camera_to_stage_sample_is_valid():
    values = parse_yaml(find_code_blocks(ROOT / "docs/controllers.md", "yaml")[0], "the sample")
    assert ServoSettings.from_values(values).frame_id


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert os.path.exists(target), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            anchors = {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
            assert anchor in anchors, file
