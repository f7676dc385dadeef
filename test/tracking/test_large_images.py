"""A small part in a large image: the search spans frames, and its memory is bounded."""

import functools
import math
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from tracking_helpers import has_reject_reason, make_resumed_tracker, make_rig

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.reject_reason import RejectReason

WIDTH, HEIGHT = 3200, 2400
PATCH_PART = Placement(50, 50)
TAUGHT_CENTER = (300, 200)


@functools.cache
def get_patch():
    rig = make_rig("bracket", "plain", noise=0.0, size=(100, 100), part_size=30)
    return rig.render(Layout(PATCH_PART))[..., 1], rig.make_box(PATCH_PART)


def render_parts(*centers, image=None):
    patch, _ = get_patch()
    image = np.empty((HEIGHT, WIDTH), np.uint8) if image is None else image
    image[:] = patch[0, 0]
    for x, y in centers:
        image[y - 25 : y + 25, x - 25 : x + 25] = patch[25:75, 25:75]
    return image


@functools.cache
def get_target():
    (x, y, width, height), tracker = get_patch()[1], Tracker()
    box = x + TAUGHT_CENTER[0] - 50, y + TAUGHT_CENTER[1] - 50, width, height
    tracker.init(render_parts(TAUGHT_CENTER), box)
    return tracker.target


@pytest.mark.parametrize("speed", [0, 3, 9])
def test_moving_part_is_measured_in_the_newest_frame_of_a_reused_buffer(speed):
    tracker, buffer = make_resumed_tracker(get_target()), render_parts()
    centers = [(2000 + speed * index, 1500) for index in range(16)]
    estimates = [tracker.update(render_parts(center, image=buffer)) for center in centers]
    assert has_reject_reason(estimates[0], RejectReason.SEARCHING)
    first_index = [estimate.state for estimate in estimates].index("tracking")
    assert first_index < 12
    for estimate, center in list(zip(estimates, centers, strict=True))[first_index:]:
        assert estimate.refined and math.dist(estimate.center, center) < 0.05


def test_part_that_left_during_the_search_is_not_reported():
    tracker, empty = make_resumed_tracker(get_target()), render_parts()
    images = [render_parts((2000, 1500)), *12 * [empty]]
    assert all(tracker.update(image).state == "lost" for image in images)


def test_two_distant_instances_are_ambiguous():
    tracker, image = make_resumed_tracker(get_target()), render_parts((500, 400), (2900, 2200))
    estimates = [tracker.update(image) for _ in range(14)]
    assert all(estimate.state == "lost" for estimate in estimates)
    assert has_reject_reason(estimates[-1], RejectReason.AMBIGUOUS)


def test_twin_that_arrives_beside_the_hit_is_ambiguous():
    tracker, twins = make_resumed_tracker(get_target()), render_parts((2000, 1500), (2042, 1500))
    images = [render_parts((2000, 1500)), *12 * [twins]]
    assert all(tracker.update(image).state == "lost" for image in images)


def test_neighbor_that_moves_into_the_hits_position_is_not_taken_for_it():
    tracker = make_resumed_tracker(get_target())
    tracker.update(render_parts((2000, 1500)), 0.0)
    assert tracker.update(render_parts((2000, 1500)), 5.0).refined
    for index in range(1, 25):  # Long enough for a snapshot with the neighbor.
        assert tracker.update(render_parts((2000, 1500), (2060, 1500)), 5 + index / 30).refined
    for index in range(12):  # A gap starts a search, and then both parts move by 0.8 of the pitch.
        x = 2000 - 48 * (index > 0)
        estimate = tracker.update(render_parts((x, 1500), (x + 60, 1500)), 6.2 + index / 30)
        assert estimate.state != "tracking" or math.dist(estimate.center, (x, 1500)) < 1


def test_frame_after_a_long_interval_is_searched_whole():
    tracker = make_resumed_tracker(get_target())
    tracker.update(render_parts((500, 400)), 0.0)
    for stamp, center in (5.0, (2900, 2200)), (10.0, (700, 1900)):
        estimate = tracker.update(render_parts(center), stamp)
        assert estimate.refined and math.dist(estimate.center, center) < 0.05


def test_new_search_region_restarts_the_search():
    tracker, image = make_resumed_tracker(get_target()), render_parts((500, 400), (2900, 2200))
    tracker.update(image)
    tracker.settings = replace(tracker.settings, search_region=(2800, 2100, 200, 200))
    assert math.dist(tracker.update(image).center, (2900, 2200)) < 0.05


def test_every_instance_is_found_across_tile_borders():
    centers = [(60 + 61 * index, 60 + 45 * index) for index in range(50)]
    estimates = make_resumed_tracker(get_target()).find(render_parts(*centers))
    assert np.array(sorted(estimate.center for estimate in estimates)) == pytest.approx(
        np.array(centers), abs=0.05
    )


@pytest.mark.usefixtures("unshared_verifiers")
def test_search_of_every_size_needs_less_memory_than_three_images():
    tracker, image = make_resumed_tracker(get_target(), angle_range="0,0"), render_parts()
    tracemalloc.start()
    try:
        assert tracker.search(image).state == "lost"
        assert tracemalloc.get_traced_memory()[1] < 3 * image.nbytes
    finally:
        tracemalloc.stop()


OUT_OF_MEMORY_SCRIPT = """
import resource
import cv2
import numpy as np
from pixtrack_ros import Tracker
from pixtrack_ros.errors import ImageError

cv2.setNumThreads(1)
small, tracker = np.zeros((100, 100, 3), np.uint8), Tracker()
small[30:70, 35:60] = 200
tracker.init(small, (25, 25, 50, 50))
tracker.find(small)
large = np.zeros((12000, 12000, 3), np.uint8)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 50_000_000, -1))
for image in large, large[..., 0]:
    try:
        tracker.find(image)
    except ImageError as error:
        print(error)
print(tracker.update(small).state)
"""


def test_lack_of_memory_is_explained_and_the_tracker_continues():
    output = subprocess.check_output([sys.executable, "-I", "-c", OUT_OF_MEMORY_SCRIPT], text=True)
    assert output.count("out of memory: set search_region") == 2 and output.endswith("tracking\n")
