"""Small recordings for tests, and the command line as a function."""

import csv
import functools
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from pixtrack_ros.cli.main import main
from pixtrack_ros.cli.simulate import write_bag
from pixtrack_ros.sim.scenes import make_scene

FRAME_COUNT = 12
BOX = "60,60,80,80"


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(capfd, *arguments):
    try:
        status = main(list(map(str, arguments)))
    except SystemExit as system_exit:
        status = system_exit.code
    return CommandResult(status, *capfd.readouterr())


def get_cli_error(capfd, *arguments):
    """Run a command that must fail, and return its one-line error."""
    status, _, err = run_cli(capfd, *arguments)
    assert status == 2 and len(err.splitlines()) == 1, err
    return err


def skip_plot_rendering(monkeypatch):
    """Build the plots but do not rasterize them, which takes most of a report's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)


class RenderedScene(list):
    """A scene whose frames are rendered only once."""

    def __init__(self, scene):
        super().__init__(scene)
        self.rig = scene.rig


@functools.cache
def get_scene_frames(scene_name="creep"):
    return RenderedScene(make_scene(scene_name, FRAME_COUNT, size=(320, 240)))


def get_scene_images():
    return [scene_frame.image for scene_frame in get_scene_frames()]


def make_bag(path, storage="mcap", scene_name="creep"):
    pytest.importorskip("rosbags")
    write_bag(get_scene_frames(scene_name), path, storage)
    return path


def make_image_directory(path, frame_count=FRAME_COUNT):
    path.mkdir(parents=True)
    for index, image in enumerate(get_scene_images()[:frame_count]):
        cv2.imwrite(str(path / f"frame{index}.bmp"), image)
    return path


def write_video(path, images, ticks, frame_rate, audio_duration=0.0, **options):
    """Write each image at the time tick / frame_rate, and `audio_duration` seconds of silence."""
    av = pytest.importorskip("av")
    with av.open(str(path), "w", options=options) as container:
        video = container.add_stream("libx264", frame_rate, options={"crf": "10"})
        video.codec_context.height, video.codec_context.width = images[0].shape[:2]
        audio = container.add_stream("pcm_s16le", 8000, layout="mono") if audio_duration else None
        for image, tick in zip(images, ticks, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, frame_rate)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        for start in range(0, round(8000 * audio_duration), 400):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 400), np.int16), layout="mono")
            frame.sample_rate, frame.pts = 8000, start
            container.mux(audio.encode(frame))
    return path


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))
