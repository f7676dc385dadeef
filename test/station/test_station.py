"""A station's poses and offsets, and its handling of invalid input."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pixtrack_ros.errors import ImageError
from pixtrack_ros.sim.rig import DISTANCE, FOCAL_LENGTH, Layout, Placement, Rig
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.encodings import decode_image

START_PLACEMENT = Placement(199.5, 149.5)


def make_station(rig, **values):
    station = Station(
        StationSettings.from_values({"initial_box": rig.make_box(START_PLACEMENT), **values})
    )
    station.set_camera(Camera(rig.size, tuple(rig.camera_matrix.ravel())))
    return station


def measure_layouts(station, rig, layouts):
    frames = (Frame(rig.render(layout)) for layout in layouts)
    return [station.measure(frame, index / 30) for index, frame in enumerate(frames)]


@pytest.mark.parametrize("translation", [(60, 0), (0, 60)])
def test_angle_and_depth_errors_from_camera_tilt_are_in_the_covariance(rig, translation):
    camera_tilt = math.radians(8)
    path = [
        Placement(*(np.multiply(translation, step / 10) + (START_PLACEMENT.x, START_PLACEMENT.y)))
        for step in range(11)
    ]
    station = make_station(rig, teach_distance=DISTANCE)
    pose = measure_layouts(station, rig, [Layout(part, camera_tilt=camera_tilt) for part in path])[
        -1
    ].pose
    depth = DISTANCE * (1 + math.sin(camera_tilt) * translation[1] / FOCAL_LENGTH)
    errors = np.abs([pose.position[2] - depth, pose.angle])
    sigmas = np.sqrt(pose.covariance.diagonal()[[2, 5]])
    assert (errors < 1.5 * sigmas).all() and (errors > 0.5 * sigmas).any()


@pytest.mark.parametrize(("scale", "state"), [(1.01, "tracking"), (1.05, "coasting")])
def test_a_telecentric_lens_rejects_a_part_at_another_scale(scale, state):
    rig = Rig(size=(400, 300))
    layouts = [
        Layout(START_PLACEMENT),
        Layout(START_PLACEMENT),
        Layout(Placement(START_PLACEMENT.x, START_PLACEMENT.y, scale)),
    ]
    assert (
        measure_layouts(make_station(rig, meters_per_pixel=1e-4), rig, layouts)[-1].estimate.state
        == state
    )


def test_after_a_restart_a_symmetric_part_at_its_goal_has_no_offset(tmp_path):
    rig, file = Rig("flange", size=(400, 300)), str(tmp_path / "part.npz")
    station = make_station(rig, meters_per_pixel=1e-4, goal=(250, 160, 1, 1.2))
    measure_layouts(station, rig, [Layout(START_PLACEMENT)])
    station.save_product(file)
    station = make_station(rig, meters_per_pixel=1e-4, target_file=file)
    (measurement,) = measure_layouts(station, rig, [Layout(Placement(250, 160, 1, 1.2))])
    assert measurement.offset.value == pytest.approx(np.zeros(6), abs=0.003)


@pytest.fixture(scope="module")
def rig():
    return Rig("bracket", size=(400, 300))


def test_a_refused_request_keeps_the_target_and_the_goal(rig):
    station, layouts = make_station(rig, goal="200,150"), [Layout(START_PLACEMENT)]
    product = measure_layouts(station, rig, layouts)[0].product
    teacher, small_mask = station.teacher, np.ones((20, 20), np.uint8)
    truncated = SimpleNamespace(
        encoding="mono8", width=400, height=300, step=400, is_bigendian=0, data=b"1"
    )
    for request, argument, expected in [
        (teacher.request_box, (0, 0, 0, 0), "target refused: box"),
        (teacher.request_box, (2**32 - 1, 0, 80, 80), "target refused: box"),
        (teacher.request_mask, lambda: decode_image(truncated).read_all(), "mask refused"),
        (teacher.request_mask, lambda: np.zeros((300, 400), np.uint8), "mask refused"),
        (teacher.request_mask, lambda: small_mask, "target refused: the mask is 20x20"),
    ]:
        attempt_count = teacher.attempt_count
        request(argument)
        (measurement,) = measure_layouts(station, rig, layouts)
        assert measurement.product == product and measurement.estimate.refined
        assert teacher.problem.startswith(expected) and teacher.attempt_count == attempt_count + 1


def test_an_image_of_another_size_is_an_image_error(rig):
    station = make_station(rig)
    measure_layouts(station, rig, [Layout(START_PLACEMENT)])
    with pytest.raises(ImageError, match="1x1.*400x300"):
        station.measure(Frame(np.zeros((1, 1), np.uint8)), 1.0)


def test_an_invalid_calibration_gives_a_problem_and_no_pose(rig):
    station = make_station(rig, teach_distance=DISTANCE, goal="200,150")
    camera = station.camera
    for change in [
        {"k": (math.nan,) * 9},
        {"k": (1e-300,) * 9},
        {"d": (math.inf, 0, 0, 0, 0)},
        {"d": (-1e8,) * 5},
        {"d": (0.1,), "model": "unknown"},
        {"size": (0, 0)},
        {"binning": (2**32 - 1, 0)},
    ]:
        station.set_camera(replace(camera, **change))
        (measurement,) = measure_layouts(station, rig, [Layout(START_PLACEMENT)])
        assert measurement.estimate.refined and measurement.pose is None
        assert measurement.problem.startswith("no pose")
