"""The compiled kernels, against reference implementations from libraries."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from tracking_helpers import START, make_initialized_tracker, make_rig

from pixtrack_ros.sim.rig import Layout
from pixtrack_ros.tracking import kernels
from pixtrack_ros.tracking.image.pyramid import ImagePyramid, to_point_array
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.kernels.solver import solve_system

SEEDS = st.integers(0, 2**32 - 1)
QUICK = settings(max_examples=30, deadline=None, derandomize=True)


def make_random_warp(rng, center):
    bend = tuple(rng.uniform(-1e-3, 1e-3, 4))
    shape = rng.uniform(-0.2, 0.2, 2)
    return Warp(*center, rng.uniform(0.5, 1.5), rng.uniform(-3, 3), *shape, bend)


def make_image(pixels, is_cubic=False, variance=0.0, crop=None):
    crop = crop or (0, 0, *pixels.shape[::-1])
    return BlurredImage(pixels, crop, variance, (0, 0), 1, is_cubic)


@QUICK
@given(SEEDS, st.sampled_from([4, 7, 503, 504, 505, 1100]), st.sampled_from([0.6, 1.0, 2.0]))
def test_blur_equals_a_gaussian_filter_of_the_crop(seed, width, variance):
    level = np.random.default_rng(seed).random((14, width + 3), np.float32)
    image = make_image(level, variance=variance, crop=(2, 1, width + 2, 12))
    sigma = variance**0.5
    expected = ndimage.gaussian_filter(level[1:12, 2:-1], sigma, mode="nearest", truncate=3)
    assert np.allclose(image.pixels, expected, atol=1e-5)


@QUICK
@given(SEEDS, st.booleans(), st.integers(1, 200))
def test_sampling_equals_spline_interpolation(seed, is_cubic, point_count):
    rng = np.random.default_rng(seed)
    pixels, points = rng.random((60, 70), np.float32), rng.uniform(-9, 9, (point_count, 2))
    warp = make_random_warp(rng, (35, 30))
    values = make_image(pixels, is_cubic).sample_points(warp, to_point_array(points))
    coordinates, order = warp.project_points(points).T[::-1], 3 if is_cubic else 1
    expected = ndimage.map_coordinates(pixels, coordinates, order=order, prefilter=False)
    assert values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("x", [np.nan, np.inf, -1e30, 1e9])
@pytest.mark.parametrize("is_cubic", [False, True])
def test_sampling_clamps_any_position_to_the_image(x, is_cubic):
    image = make_image(np.full((4, 4), 7, np.float32), is_cubic)
    assert image.sample_points(Warp(x, -x), np.ones((2, 3), np.float32)) == pytest.approx(7)


@pytest.mark.parametrize("sigma", [0.7, 1.0, 1.5, 1.6, 3.0, 7.0])
def test_total_blur_is_the_requested_sigma(sigma):
    """The blur of (x - 100)² at its vertex is the kernel's variance."""
    gray = np.tile(np.square(np.arange(200, dtype=np.float32) - 100), (200, 1))
    image = ImagePyramid(gray, (0, 0)).blur_region((0, 0, 200, 200), sigma, is_cubic=True)
    (variance,) = image.sample_points(Warp(100, 100), np.zeros((2, 1), np.float32))
    assert variance == pytest.approx(sigma**2, rel=0.05)


@QUICK
@given(SEEDS)
def test_warp_composed_with_its_inverse_is_the_identity(seed):
    rng = np.random.default_rng(seed)
    warp = make_random_warp(rng, rng.uniform(-100, 100, 2))
    assert warp.compose(warp.invert())[:6] == pytest.approx((0, 0, 1, 0, 0, 0), abs=1e-9)


@QUICK
@given(SEEDS, st.integers(1, 16))
def test_solver_equals_numpy_and_refuses_an_indefinite_matrix(seed, size):
    rng, solution, ridge = np.random.default_rng(seed), np.empty(size), np.eye(size)
    factor, gradient = rng.normal(size=(size, size)), rng.normal(size=size)
    system = np.column_stack([factor @ factor.T, gradient])
    assert solve_system(system, ridge, solution)
    assert solution == pytest.approx(np.linalg.solve(system[:, :-1] + ridge, gradient))
    assert not solve_system(-system, 0 * ridge, solution) and not solution.any()


@pytest.mark.parametrize("crop", [(0, 0, 3, 9), (-1, 0, 9, 9), (0, 0, 9, 10), (0, 6, 9, 2)])
def test_crop_outside_the_image_is_refused(crop):
    with pytest.raises(ValueError, match="crop must be"):
        make_image(np.zeros((9, 9), np.float32), crop=crop)


def test_copy_of_a_tracker_gives_the_same_estimate():
    rig = make_rig()
    tracker, image = make_initialized_tracker(rig), rig.render(Layout(START))
    assert copy.deepcopy(tracker).update(image).center == tracker.update(image).center


def test_uncompiled_kernel_refuses_to_import_and_names_the_build_command(tmp_path):
    source_directory = Path(kernels.__file__).parent
    shutil.copytree(source_directory, tmp_path / "kernels", ignore=shutil.ignore_patterns("*.so"))
    command = [sys.executable, "-c", "import kernels.sampling"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (
        result.returncode and "is not compiled" in result.stderr and "make build" in result.stderr
    )
