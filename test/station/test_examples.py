"""Samples and negatives as part of a station's product."""

import itertools

import pytest
from example_helpers import BOX, LEFT, RIGHT, WasherImages

from pixtrack_ros.errors import ImageError, RequestError, TargetError
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame

_STAMPS = (index / 30 for index in itertools.count())


@pytest.fixture
def images():
    return WasherImages()


def make_station(**values):
    return Station(StationSettings.from_values({"initial_box": BOX, **values}))


def measure_image(station, image):
    return station.measure(Frame(image), next(_STAMPS)).estimate


def test_examples_keep_goal_center_and_id_and_survive_a_restart(images, tmp_path):
    station = make_station(triggered=True, goal="100,100", search_region="0,0,300,240")
    store, path = station.product_store, str(tmp_path / "washer.npz")
    measure_image(station, images.render_nominal())
    center = measure_image(station, images.render_nominal()).center
    goal, target_id = store.goal, store.target_id
    for add_example, image in [
        (station.add_sample, images.render_wide_bore()),
        (station.add_negative, images.render_marked()),
    ]:
        station.save_product(path)
        assert store.is_saved
        measure_image(station, image)
        add_example(Frame(image))
        assert not store.is_saved
        assert (store.goal, store.target_id, store.file) == (goal, target_id, path)

    station.apply_settings(StationSettings.from_values({"triggered": True, "min_score": 0.6}))
    station.set_search_region(None)
    station.save_product(path)
    assert [file.name for file in tmp_path.iterdir() if file.is_dir()] == []
    for current in station, make_station(triggered=True, target_file=path):
        assert current.product_store.is_saved and current.product_store.goal == goal
        nominal = measure_image(current, images.render_nominal())
        assert nominal.refined and nominal.center == pytest.approx(center, abs=0.05)
        assert measure_image(current, images.render_wide_bore()).refined
        assert "add_negative" in measure_image(current, images.render_marked()).reason


def test_a_sample_that_was_a_distractor_is_tracked(images):
    station = make_station()
    for _ in range(20):
        measure_image(station, images.render_nominal(LEFT, similar=RIGHT))
    for _ in range(12):
        estimate = measure_image(station, image := images.render_wide_bore())
    assert estimate.state == "lost"
    station.add_sample(Frame(image))
    estimate = measure_image(station, images.render_wide_bore())
    assert estimate.refined and estimate.center == pytest.approx((RIGHT.x, RIGHT.y), abs=0.2)


def test_a_negative_does_not_become_the_goal(images):
    station = make_station(shape_tolerance=0.1)
    measure_image(station, images.render_nominal())
    for _ in range(20):
        measure_image(station, image := images.render_marked())
    station.teach_goal()
    station.add_negative(Frame(image))
    with pytest.raises(RequestError, match="not tracked"):
        station.teach_goal()


def test_an_image_without_a_new_example_leaves_the_product_saved(images, tmp_path):
    station, empty = make_station(triggered=True), Frame(images.render_nominal(None))
    with pytest.raises(TargetError, match="next image"):
        station.add_sample(empty)
    measure_image(station, image := images.render_nominal())
    station.save_product(str(tmp_path / "washer.npz"))
    with pytest.raises(TargetError, match="min_score"):
        station.add_sample(empty)
    with pytest.raises(TargetError, match="cannot be a negative"):
        station.add_negative(Frame(image))
    assert station.add_negative(empty).startswith("added no negative")
    for add_example in station.add_sample, station.add_negative:
        with pytest.raises(RequestError, match="no current image"):
            add_example(None)
        with pytest.raises(ImageError, match="taught at 320x240"):
            add_example(Frame(image[:200]))
        with pytest.raises(RequestError, match="trigger the camera first"):
            add_example(Frame(image), image_age=6.0)
    measure_image(station, image)
    with pytest.raises(RequestError, match="repeats one image"):
        station.add_sample(Frame(image))
    assert station.product_store.is_saved
