"""An axis that the image does not measure appears in no result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros import Estimate, State
from pixtrack_ros.errors import RequestError
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera


def measure_vertical_edge(goal="101.5,120", **overrides):
    values = {"initial_box": "70,70,60,60", "goal": goal, "meters_per_pixel": 1e-4}
    station = Station(StationSettings.from_values(values | overrides))
    station.set_camera(Camera((200, 200), (800, 0, 99.5, 0, 800, 99.5, 0, 0, 1)))
    rng, profile = np.random.default_rng(0), 120 + 70 * np.tanh(np.arange(200) - 99.5)
    for index in range(12):
        image = (profile + rng.normal(0, 2, (200, 200))).astype(np.uint8)
        measurement = station.measure(Frame(image), index / 30)
    return station, measurement


@given(st.lists(st.booleans(), min_size=4, max_size=4), st.booleans(), st.booleans())
def test_each_axis_is_measured_by_its_own_sigma(flags, is_refined, is_round):
    covariance = np.diag(np.where(flags, 1e-4, 10.0))
    estimate = Estimate(State.TRACKING, (0, 0, 60, 60), 1.0, 0.0, 1.0, is_refined, covariance)
    axes = zip(("x", "y", "scale", "angle"), flags, strict=True)
    assert estimate.measured_axes == tuple(axis for axis, flag in axes if flag and is_refined)
    expected = is_refined and flags[0] and flags[1] and (flags[3] or is_round)
    assert replace(estimate, is_round=is_round).is_pose_sure == expected


def test_a_straight_edge_has_no_offset_and_no_goal():
    station, measurement = measure_vertical_edge(tolerance_x=10, tolerance_y=10)
    assert measurement.estimate.measured_axes == ("x", "angle")
    assert not (measurement.estimate.is_pose_sure or measurement.offset or measurement.aligned)
    assert "aligned_axes needs y" in measurement.problem
    assert "y not measured" in make_annotation(measurement, None).offset
    with pytest.raises(RequestError, match="aligned_axes needs y"):
        station.teach_goal()


@pytest.mark.parametrize("geometry", [{}, {"meters_per_pixel": 0, "teach_distance": 0.08}])
def test_an_unmeasured_axis_outside_aligned_axes_has_a_zero_offset(geometry):
    station, measurement = measure_vertical_edge("101.5,120,1.5,0", aligned_axes="x", **geometry)
    assert measurement.offset.value[0] == pytest.approx(-2e-4, abs=5e-6)
    assert measurement.offset.value[1:3].tolist() == [0, 0]
    assert "y not measured" in station.teach_goal().format_response()


def test_a_straight_edge_aligns_only_on_measured_axes():
    assert measure_vertical_edge("99.5,120", aligned_axes="x")[1].aligned
    geometry = {"meters_per_pixel": 0, "teach_distance": 0.08, "tolerance_z": 10}
    assert not measure_vertical_edge("99.5,120", aligned_axes="z", **geometry)[1].aligned


def test_a_round_part_has_a_goal_and_a_triggered_image_expires():
    rig, part = Rig("washer", size=(320, 200)), Placement(99.5, 99.5)
    values = {"initial_box": rig.make_box(part), "triggered": True}
    station = Station(StationSettings.from_values(values))
    station.measure(Frame(rig.render(Layout(part))), 1.0)
    with pytest.raises(RequestError, match="trigger the camera"):
        station.teach_goal(image_age=5.1)
    assert station.product_store.goal is None
    assert "angle not measured" in station.teach_goal(image_age=4.9).format_response()
