import array

import pytest

from pixtrack_ros.errors import SettingError
from pixtrack_ros.station.settings import InputSettings
from pixtrack_ros.vision.metric_pose import GeometrySettings


@pytest.mark.parametrize(
    "box", [[1, 2, 30, 40], "1,2,30,40", " [1, 2, 30.0, 40] ", array.array("q", [1, 2, 30, 40])]
)
def test_a_box_is_a_list_or_text(box):
    assert InputSettings(initial_box=box).initial_box == (1, 2, 30, 40)


@pytest.mark.parametrize("empty", [None, "", " ", []])
def test_an_empty_box_is_none(empty):
    assert InputSettings(initial_box=empty).initial_box is None


@pytest.mark.parametrize("box", [5, "1,2,3", [1, 2, 3, float("nan")]])
def test_an_invalid_box_error_names_the_parameter(box):
    with pytest.raises(SettingError, match="initial_box"):
        InputSettings(initial_box=box)


def test_two_geometry_lengths_are_refused():
    with pytest.raises(SettingError, match="target_width and meters_per_pixel"):
        GeometrySettings(target_width=0.05, meters_per_pixel=1e-4)


def test_a_number_or_a_boolean_may_be_quoted():
    quoted = GeometrySettings(meters_per_pixel="5e-5", rectified="False")
    assert quoted == GeometrySettings(meters_per_pixel=0.00005, rectified=False)
