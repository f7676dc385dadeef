"""The contract of `Tracker`: input checks, memory use, determinism and valid output."""

import functools
import gc
import math
import sys
import weakref
from types import FunctionType, ModuleType

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tracking_helpers import (
    ALGORITHMS,
    DISTANT,
    START,
    make_initialized_tracker,
    make_rig,
    make_speckle_image,
    make_test_scene,
    track_frames,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.errors import ImageError, PixtrackError, TargetError
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.settings import PRESETS

IMAGE = make_rig().render(Layout(START))
METHODS = [(algorithm, preset) for algorithm, presets in PRESETS.items() for preset in presets]


def assert_valid_estimate(estimate):
    numbers = [*estimate.box, *estimate.window, estimate.scale, estimate.angle, *estimate.scale_xy]
    assert all(type(number) is float and math.isfinite(number) for number in numbers)
    assert 0 <= estimate.score <= 1
    assert estimate.scale > 0
    assert np.isfinite(estimate.covariance).all()
    assert (np.linalg.eigvalsh(estimate.covariance) > 0).all()
    assert estimate.state == "tracking" or not estimate.refined


@pytest.fixture(scope="module")
def tracker_at_start():
    """Shared by tests whose invalid input must leave it unchanged."""
    return make_initialized_tracker(make_rig(), frame_count=0)


def test_state_is_waiting_before_init_and_after_reset():
    tracker = Tracker()
    assert tracker.update(IMAGE).state == "waiting"
    estimate = tracker.init(IMAGE, (80.25, 70.5, 80.5, 79.0))
    assert (estimate.state, estimate.box) == ("tracking", (80.25, 70.5, 80.5, 79.0))
    assert estimate.center == (120.0, 109.5)
    tracker.reset()
    assert tracker.update(IMAGE).state == "waiting"


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((80, 70, 0, 0), "at least 8 px"),
        ((80, 70, -40, 40), "at least 8 px"),
        ((0, 0, 1e6, 50), "at most 8192 px"),
        ((500, 70, 80, 80), "outside the 400x300 image"),
        ((-122.5, 70, 123, 80), "outside"),
        ((80, 70, math.nan, 80), "finite"),
        ((80, 70, 80), "four numbers"),
        (None, "four numbers"),
    ],
)
def test_invalid_box_raises_and_keeps_the_previous_target(tracker_at_start, box, message):
    with pytest.raises(PixtrackError, match=message):
        tracker_at_start.init(IMAGE, box)
    assert tracker_at_start.update(IMAGE).refined


@pytest.mark.parametrize(("algorithm", "preset"), METHODS)
@pytest.mark.parametrize("noise_sigma", [0, 2, 8])
def test_textureless_box_raises(algorithm, preset, noise_sigma):
    image = np.random.default_rng(0).normal(128, noise_sigma, (100, 100)).astype(np.uint8)
    with pytest.raises(TargetError, match="flat"):
        Tracker(algorithm, preset).init(image, (20, 20, 50, 50))


def test_white_noise_texture_is_tracked():
    image, tracker = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8), Tracker()
    tracker.init(image, (60, 60, 50, 50))
    assert tracker.update(np.roll(image, 3, axis=1)).box[:2] == pytest.approx((63, 60), abs=0.08)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "NumPy array"),
        (IMAGE.astype(np.int64), "uint8, uint16 or float32"),
        (np.zeros((300, 400, 4), np.uint8), "gray .* or BGR"),
        (np.zeros((0, 0), np.uint8), "empty"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "too large"),
        (IMAGE[:200], "400x200, but the target was taught at 400x300"),
    ],
)
def test_invalid_frame_raises_and_tracking_continues(tracker_at_start, frame, message):
    with pytest.raises(PixtrackError, match=message):
        tracker_at_start.update(frame)
    assert tracker_at_start.update(IMAGE).refined


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.usefixtures("unshared_verifiers")
def test_frames_are_neither_modified_nor_retained(algorithm):
    rig, tracker = make_rig(), Tracker(algorithm)
    for index, layout in enumerate([Layout(START)] * 3 + [Layout(None)] * 2):
        frame = rig.render(layout)
        frame.flags.writeable = False
        tracker.update(frame) if index else tracker.init(frame, rig.make_box(START))
        reference = weakref.ref(frame)
        del frame
        assert reference() is None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.usefixtures("unshared_verifiers")
def test_reset_leaves_no_reference_cycles(algorithm):
    """Until the garbage collector runs, they accumulate in a node that is taught repeatedly."""
    rig = make_rig()
    tracker = make_initialized_tracker(rig, algorithm)
    track_layouts(tracker, rig, [Layout(None), Layout(START)])
    gc.collect()
    tracker.reset()
    assert gc.collect() == 0


def measure_retained_bytes(root):
    """Unlike `tracemalloc`, this excludes the freed blocks that NumPy caches."""
    visited, stack = {}, [root]
    while stack:
        item = stack.pop()
        if id(item) not in visited and not isinstance(item, (type, ModuleType, FunctionType)):
            visited[id(item)] = item
            stack += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return sum(map(sys.getsizeof, visited.values()))


@pytest.mark.usefixtures("unshared_verifiers")
def test_memory_is_bounded_over_repeated_loss_and_recovery():
    rig = make_rig()
    placements = [Placement(START.x + dx, START.y) for dx in range(8)] + [None]
    images = [rig.render(Layout(placement, twin=DISTANT)) for placement in placements]
    tracker, byte_counts = make_initialized_tracker(rig, twin=DISTANT), []
    for _ in range(8):
        states = [tracker.update(image).state for image in images]
        byte_counts.append(measure_retained_bytes(tracker))
    assert {"tracking", "coasting"} <= set(states)
    assert min(byte_counts) > IMAGE.nbytes
    assert min(byte_counts[-3:]) - max(byte_counts[2:5]) < 2000


def test_thin_box_is_tracked():
    image, tracker = cv2.resize(make_speckle_image(0, size=400), (1280, 720)), Tracker()
    tracker.init(image, (5, 5, 500, 10))
    assert tracker.update(np.roll(image, 2, axis=1)).box[:2] == pytest.approx((7, 5), abs=0.05)


@pytest.mark.usefixtures("unshared_verifiers")
def test_results_are_deterministic():
    scene = make_test_scene("jump", 6)
    frames = list(scene)
    first, second = (track_frames(frames, scene.box).center_offsets for _ in range(2))
    # NumPy 1.21's rounding depends on array alignment, by up to 3e-5 px in single precision.
    assert first == pytest.approx(second, abs=5e-4)


def test_backward_stamp_restarts_from_the_taught_target():
    scene = make_test_scene("approach", 16)
    run = track_frames(2 * list(scene), scene.box)
    assert run.is_tracking.all()
    assert run.center_errors.max() < 0.03


@functools.cache
def render_exit_sequence(direction):
    """Return the first box and the images of a part that moves out of the image."""
    rig = make_rig(size=(120, 120), part_size=40)
    path = [Placement(*(60 + 9.0 * step * np.array(direction))) for step in range(13)]
    return rig.make_box(path[0]), [rig.render(Layout(placement)) for placement in path]


# One method of each locator class leaves by every border. The others leave by one.
LOCATOR_METHODS = [("fused", "default"), ("sstm", "paper"), ("saotpfw", "paper")]
EXITS = [(*method, (1, 0)) for method in METHODS] + [
    (*method, direction) for method in LOCATOR_METHODS for direction in [(-1, 0), (0, 1), (0, -1)]
]


@pytest.mark.parametrize(("algorithm", "preset", "direction"), EXITS)
def test_estimates_stay_valid_while_the_part_leaves_the_image(algorithm, preset, direction):
    tracker, (box, images) = Tracker(algorithm, preset), render_exit_sequence(direction)
    tracker.init(images[0], box)
    for image in images[1:]:
        assert_valid_estimate(estimate := tracker.update(image))
    assert (estimate.state == "tracking") == (preset != "default")


def make_corrupted_image(kind, seed, dtype, is_color):
    rng, image = np.random.default_rng(seed), make_speckle_image(0, size=64)
    if kind == "shifted":
        image = np.roll(image, rng.integers(-20, 20, 2), axis=(0, 1))
    elif kind == "noise":
        image = rng.uniform(0, 255, image.shape)
    elif kind == "blank":
        image = np.full_like(image, rng.choice([0, 255]))
    image = image.astype(dtype)
    if kind == "extreme" and dtype == np.float32:
        image[rng.random(image.shape) < 0.05] = rng.choice([np.nan, np.inf, -3e38, 1e9, 1e-40])
    return np.dstack([image] * 3)[::-1] if is_color else image


FRAMES = st.builds(
    make_corrupted_image,
    st.sampled_from(["unchanged", "unchanged", "shifted", "noise", "blank", "extreme"]),
    st.integers(0, 999),
    st.sampled_from([np.uint8, np.uint16, np.float32]),
    st.booleans(),
)
STAMPS = st.none() | st.floats() | st.floats(0, 1)


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(
    method=st.sampled_from(METHODS),
    box=st.tuples(st.floats(-5, 40), st.floats(-5, 40), st.floats(7, 66), st.floats(7, 66)),
    frames=st.lists(st.tuples(FRAMES, STAMPS), min_size=2, max_size=6),
)
def test_any_input_gives_a_valid_estimate_or_an_expected_error(method, box, frames):
    tracker = Tracker(*method)
    for frame, stamp in frames:
        is_taught = tracker.target is not None
        try:
            estimate = (
                tracker.update(frame, stamp) if is_taught else tracker.init(frame, box, stamp)
            )
        except TargetError:
            assert not is_taught
        except ImageError as error:
            assert "stamp" in str(error)
        else:
            assert_valid_estimate(estimate)
