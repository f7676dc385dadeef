"""Lengths through a camera's or a stage's calibration."""

import math

import cv2
import numpy as np
import pytest
import yaml
from inspection_helpers import SIZE, get_errors, inspect_images, teach_drawing
from offline_helpers import get_cli_error

from pixtrack_ros.motion.calibration.file import save_calibration
from pixtrack_ros.motion.calibration.model import Mounting, StageCalibration
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.sim import backlit


def render_views(map_pixels, poses):
    """`map_pixels` gives millimeters on the table, where the plate has each angle and shift."""
    return [
        backlit.expose_image(
            backlit.render_plate(
                lambda pixels, angle=angle, shift=shift: (
                    backlit.OUTLINE.center + np.exp(1j * angle) * (map_pixels(pixels) - shift)
                ),
                SIZE,
            ),
            np.random.default_rng(0),
        )
        for angle, shift in poses
    ]


@pytest.mark.parametrize("lean", [0.0, 0.2])
def test_camera_info_removes_distortion_and_lean(capfd, tmp_path, lean):
    matrix, coefficients = (
        np.array([(300, 0, 119.5), (0, 300, 111.5), (0, 0, 1)]),
        [-0.2, 0, 0, 0, 0],
    )
    content = {
        "image_width": SIZE[0],
        "image_height": SIZE[1],
        "camera_matrix": {"data": matrix.ravel().tolist()},
        "projection_matrix": {"data": [0] * 12},
        "distortion_coefficients": {"data": coefficients},
    }
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(content))

    def map_pixels(pixels):
        x, y = cv2.undistortPoints(
            pixels.view(float).reshape(-1, 1, 2), matrix, np.array(coefficients)
        )[:, 0].T
        depths = 130 / (1 - math.tan(lean) * y)
        return depths * (x - 1j * y / math.cos(lean))

    taught, *images = render_views(map_pixels, [(0.0, 0), (2.0, 6 + 4j)])
    options = "--calibration", tmp_path / "camera.yaml", "--teach-distance", 0.13
    output = teach_drawing(capfd, tmp_path, image=taught, options=options)
    assert float(output.split("leans by ")[1].split()[0]) == pytest.approx(
        math.degrees(lean), abs=0.1
    )
    result, (piece,) = inspect_images(capfd, tmp_path / "plate.npz", tmp_path, images, *options)
    assert result.status == 0 and abs(get_errors(piece)).max() < 0.04
    arguments = "inspect", tmp_path / "taught.png", "--target", tmp_path / "plate.npz"
    assert "scale is unknown" in get_cli_error(capfd, *arguments)
    assert "no camera_info" in get_cli_error(capfd, *arguments, *options[2:])


def test_the_stage_calibration_gives_the_lengths(capfd, tmp_path):
    homography = np.array([(4e-4, 1e-5, -0.05), (2e-5, -4.2e-4, 0.045), (1e-4, 2e-4, 1)])
    view = View("optical 240x224", homography, SIZE, (0.0, 0.0, 0.03, 0.0), np.eye(12) * 1e-6)
    path = tmp_path / "stage.yaml"

    def save_views(views):
        save_calibration(
            str(path), StageCalibration((), np.zeros(3), False, Mounting(), views, 0, 0)
        )

    def map_pixels(pixels):
        center, radius = 119.5 + 111.5j, math.hypot(*SIZE) / 2
        undistorted = center + (pixels - center) * (1 + 0.03 * abs((pixels - center) / radius) ** 2)
        x, y, weight = homography @ [undistorted.real, undistorted.imag, np.ones(len(pixels))]
        return 1000 * (x + 1j * y) / weight

    save_views({"left": View("240x224", np.eye(3)), "right": view})
    taught, *images = render_views(map_pixels, [(0.2, 0), (4.0, 3 - 2j)])
    options = "--stage-calibration", path, "--node", "/cell/right"
    teach_drawing(capfd, tmp_path, image=taught, options=options)
    result, (piece,) = inspect_images(capfd, tmp_path / "plate.npz", tmp_path, images, *options)
    assert result.status == 0 and abs(get_errors(piece)).max() < 0.02
    arguments = "inspect", tmp_path / "taught.png", "--target", tmp_path / "plate.npz", *options[:2]
    assert "left, right" in get_cli_error(capfd, *arguments)
    save_views({"right": View("640x480", homography)})
    assert "640x480" in get_cli_error(capfd, *arguments)
