"""Triggered cameras, product changes and several parts in view, without ROS."""

import cmath
import math

import numpy as np
import pytest

from pixtrack_ros import Tracker
from pixtrack_ros.errors import FileFormatError, GeometryError, RequestError, TargetError
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.target_file import load_target, save_target

SIZE = (400, 300)
LEFT, RIGHT = Placement(99.5, 149.5), Placement(299.5, 149.5)


def make_station(**values):
    return Station(StationSettings.from_values({"meters_per_pixel": 1e-4, **values}))


def measure_part(station, rig, part, stamp=0.0, **layout):
    return station.measure(Frame(rig.render(Layout(part, **layout))), stamp)


def save_product_file(path, rig, part=LEFT, **values):
    station = make_station(initial_box=rig.make_box(part), **values)
    measure_part(station, rig, part)
    station.save_product(str(path))
    return str(path)


def test_each_triggered_image_is_measured_independently():
    rig, rng = Rig("bracket", size=SIZE), np.random.default_rng(0)
    station = make_station(triggered=True, initial_box=rig.make_box(LEFT), tolerance_x=2e-5)
    measure_part(station, rig, LEFT)
    measure_part(station, rig, RIGHT, 0.001)
    assert station.teach_goal().goal[:2] == pytest.approx((RIGHT.x, RIGHT.y), abs=0.05)
    for piece, scale in enumerate([1, 1, 1.01, 1], start=1):
        part = Placement(*rng.uniform((70, 70), (330, 230)), scale, rng.uniform(-3, 3))
        result = measure_part(station, rig, part, rng.uniform(0, 1e4), piece=piece)
        expected = (part.x - RIGHT.x) * 1e-4, (part.y - RIGHT.y) * 1e-4, 0, part.angle
        assert (
            result.offset.value[:2] == pytest.approx(expected[:2], abs=1e-5) and not result.aligned
        )
        assert result.offset.value[5] == pytest.approx(part.angle, abs=0.003)
        assert measure_part(station, rig, RIGHT, 5.0 + piece).aligned
    for part, layout, reason in [
        (None, {}, "nothing like the target"),
        (None, {"similar": RIGHT}, "match"),
        (RIGHT, {"twin": LEFT}, "two places"),
    ]:
        rejected = measure_part(station, rig, part, **layout)
        assert rejected.estimate.state == "lost" and reason in rejected.estimate.reason
        assert not (rejected.aligned or rejected.offset or rejected.pose)
        with pytest.raises(RequestError, match="last image"):
            station.teach_goal()


@pytest.mark.parametrize("scale", [0.5, 1.9])
def test_one_search_covers_every_scale(scale):
    rig, tracker = Rig("bracket", size=SIZE), Tracker()
    tracker.init(rig.render(Layout(LEFT)), rig.make_box(LEFT))
    result = tracker.search(rig.render(Layout(Placement(220, 150, scale, 2.0))))
    assert (*result.center, result.scale) == pytest.approx((220, 150, scale), abs=0.1)


def test_a_triggered_symmetric_part_has_the_smallest_rotation_to_its_goal():
    rig = Rig("flange", size=SIZE)
    station = make_station(triggered=True, initial_box=rig.make_box(LEFT), goal=(200, 150, 1, 0.75))
    measure_part(station, rig, LEFT)
    result = measure_part(station, rig, Placement(200, 150, 1, 0.85 + math.pi))
    assert result.offset.value[5] == pytest.approx(0.1, abs=0.003)


def test_a_product_change_replaces_target_goal_and_region_atomically(tmp_path):
    bracket, gear = Rig("bracket", size=SIZE), Rig("gear", size=SIZE)
    first = save_product_file(tmp_path / "a", bracket, goal="110,150", search_region="0,0,200,300")
    second, without_goal = (
        save_product_file(tmp_path / "b", gear, goal="290,140"),
        save_product_file(tmp_path / "c", gear),
    )
    station = make_station(target_file=first, goal="1,1")
    assert measure_part(station, bracket, LEFT).offset.value[0] == pytest.approx(-10.5e-4, abs=1e-5)

    (tmp_path / "damaged").write_text("no archive")
    for name, error_type, cause in [
        ("damaged", FileFormatError, "damaged"),
        (save_product_file(tmp_path / "wide", Rig(size=(410, 220))), TargetError, "410x220"),
    ]:
        with pytest.raises(error_type, match=cause):
            station.change_product(str(tmp_path / name))
        unchanged = measure_part(station, bracket, LEFT)
        assert unchanged.product.file == first and unchanged.offset.value[0] < -1e-3

    station.change_product(second)
    with pytest.raises(RequestError, match="not tracked"):
        station.teach_goal()
    assert not measure_part(station, bracket, LEFT).offset
    assert measure_part(station, gear, RIGHT).offset.value[:2] == pytest.approx(
        [9.5e-4] * 2, abs=1e-5
    )
    station.change_product(without_goal)
    assert (result := measure_part(station, gear, RIGHT)).pose and not result.offset
    station.change_product(first)
    assert (
        not measure_part(station, bracket, RIGHT).pose
        and measure_part(station, bracket, LEFT).offset
    )


def test_the_search_region_belongs_to_the_product(tmp_path):
    rig, right_region = Rig("bracket", size=SIZE), (200, 0, 200, 300)
    path = save_product_file(tmp_path / "a", rig, search_region="0,0,200,300")
    station = make_station(target_file=path)
    store = station.product_store
    station.apply_settings(StationSettings.from_values({"min_score": 0.7}))
    assert store.is_saved and station.settings.tracker.search_region == (0, 0, 200, 300)

    station.set_search_region(None)
    assert not store.is_saved and measure_part(station, rig, RIGHT).estimate.refined
    station.set_search_region(right_region)
    station.save_product(path)
    assert store.is_saved and load_target(path)[0].search_region == right_region
    station.reset()
    assert (store.target, store.file, store.search_region) == (None, "", right_region)


def test_search_regions_separate_identical_fiducials_after_a_restart(tmp_path):
    rig = Rig("cross", "plain", size=SIZE)
    for part, region in (LEFT, (0, 0, 200, 300)), (RIGHT, (200, 0, 200, 300)):
        file = save_product_file(tmp_path / "cross", rig, part, search_region=region)
        result = measure_part(make_station(target_file=file), rig, LEFT, twin=RIGHT).estimate
        assert result.state == "tracking" and result.center[0] == pytest.approx(part.x, abs=0.1)
    # A region that is values at startup overrides the file's, so that two trackers can share one.
    station = make_station(target_file=file, search_region="0,0,200,300")
    assert measure_part(station, rig, LEFT, twin=RIGHT).estimate.center[0] < 200

    tracker = Tracker()
    tracker.resume(load_target(file)[0])
    assert tracker.update(rig.render(Layout(LEFT, twin=RIGHT))).center[0] > 200
    save_target(file, tracker.target)
    assert load_target(file)[0].search_region == (200, 0, 200, 300)


def test_moving_the_search_region_selects_another_instance():
    rig, tracker = Rig("bracket", size=SIZE), Tracker()
    image = rig.render(Layout(LEFT, twin=RIGHT))
    tracker.init(image, rig.make_box(LEFT))
    tracker.update(image)
    tracker.settings = Tracker(search_region="200,0,200,300").settings
    result = tracker.update(image)
    assert result.state == "tracking" and result.center[0] == pytest.approx(RIGHT.x, abs=0.1)


def test_find_returns_each_instance_in_meters_or_raises():
    rig = Rig("bracket", size=SIZE)
    station = make_station(initial_box=rig.make_box(LEFT))
    with pytest.raises(TargetError, match="next image"):
        station.find_instances(None)
    frame = Frame(rig.render(Layout(LEFT, twin=Placement(299.5, 199.5, 1, 2.0))))
    station.measure(frame, 0.0)
    poses = sorted((*pose.position[:2], pose.angle) for _, pose in station.find_instances(frame))
    assert np.array(poses) == pytest.approx(np.array([(-0.01, 0, 0), (0.01, 0.005, 2)]), abs=2e-3)
    assert cmath.isclose(complex(*poses[1][:2]), 0.01 + 0.005j, abs_tol=1e-5)
    station.apply_settings(StationSettings.from_values({"teach_distance": 0.5}))
    with pytest.raises(GeometryError, match="no calibration"):
        station.find_instances(frame)
    with pytest.raises(RequestError, match="no current image"):
        station.find_instances(None)


def test_a_nearly_symmetric_piece_is_found_at_any_angle():
    rig, tracker = Rig("wheel", "plain", part_size=100), Tracker()
    tracker.init(
        rig.render(Layout(Placement(319.5, 239.5, 1, -0.3), camera_tilt=0.05)), (257, 177, 125, 125)
    )
    for piece, angle in enumerate([0.924, 2.071, 0.386, 1.879, -2.887, -1.381, 2.408, -0.662], 1):
        result = tracker.search(
            rig.render(Layout(Placement(300, 250, 1, angle), piece=piece, camera_tilt=0.05))
        )
        assert result.has_angle and result.angle == pytest.approx(angle + 0.3, abs=0.005)
