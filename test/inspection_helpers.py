"""A backlit plate, its drawing, and the commands that gauge it."""

import functools

import cv2
import numpy as np
import pytest
from offline_helpers import read_csv, run_cli

pytest.importorskip("ezdxf")
from pixtrack_ros.sim import backlit  # noqa: E402

SIZE, PIXEL_SIZE = (240, 224), 0.4
SCALE = "--meters-per-pixel", PIXEL_SIZE / 1000


@functools.cache
def render_light(angle=0.3, shift=0j, blur=0.6, **shapes):
    return backlit.render_plate(
        backlit.make_view(SIZE, PIXEL_SIZE, angle, shift), SIZE, blur=blur, **shapes
    )


def render_image(*arguments, gain=1.0, seed=0, **options):
    return backlit.expose_image(
        render_light(*arguments, **options), np.random.default_rng(seed), gain
    )


def save_images(directory, images):
    directory.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"{index}.png"), image)
    return directory


def make_teach_arguments(directory, document=None, image=None):
    (document or backlit.make_document()).saveas(directory / "plate.dxf")
    cv2.imwrite(str(directory / "taught.png"), render_image() if image is None else image)
    drawing = "--drawing", directory / "plate.dxf"
    return "teach", directory / "taught.png", "-o", directory / "plate.npz", *drawing


def teach_drawing(capfd, directory, document=None, image=None, options=SCALE):
    result = run_cli(capfd, *make_teach_arguments(directory, document, image), *options)
    assert result.status == 0, result.err
    return result.out


def inspect_images(capfd, target_path, directory, images, *options, tolerance=1e-4):
    """Return the command's result, and each image's rows by feature."""
    source, output = save_images(directory / "pieces", images), directory / "out.csv"
    arguments = "--target", target_path, "--tolerance", tolerance, "-o", output, *options
    result = run_cli(capfd, "inspect", source, *arguments)
    assert result.status in (0, 1), result.err
    pieces = [{} for _ in images]
    for row in read_csv(output):
        pieces[int(row["frame"])][row["feature"]] = row
    return result, pieces


def list_failures(piece):
    return {name for name, row in piece.items() if row["passed"] == "0"}


def get_errors(piece, suffixes=(".x", ".y", ".diameter")):
    """Return millimeters from nominal."""
    rows = [row for name, row in piece.items() if name.endswith(suffixes)]
    return np.array([float(row["measured_mm"]) - float(row["nominal_mm"]) for row in rows])
