"""The renderer and the stage model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros.errors import SettingError
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.sim.scenes import make_scene
from pixtrack_ros.sim.servo_demo import make_ideal_stage, project_part

RIG = Rig("washer", "plain", noise=0, size=(240, 240))


@settings(max_examples=20)
@given(x=st.floats(100, 140), y=st.floats(100, 140), scale=st.floats(0.6, 1.8))
def test_the_rendered_centroid_and_area_match_the_placement(x, y, scale):
    background = RIG.render(Layout(None)).astype(float)
    alpha = (RIG.render(Layout(Placement(x, y, scale))) - background)[..., 0] / (205 - 120)
    rows, columns = np.indices(alpha.shape)
    centroid = np.average(columns, weights=alpha), np.average(rows, weights=alpha)
    assert centroid == pytest.approx((x, y), abs=0.01)
    assert alpha.sum() == pytest.approx(np.pi * (40 * scale) ** 2 * (1 - 0.4**2), rel=0.003)


def test_noise_has_the_requested_standard_deviation():
    rig = Rig(background="plain", noise=3)
    first, second = (rig.render(Layout(None)).astype(float) for _ in range(2))
    assert (first - second).std() == pytest.approx(3 * 2**0.5, rel=0.02)


def test_an_unknown_scene_or_shape_is_rejected_with_the_valid_names():
    with pytest.raises(SettingError, match="approach"):
        make_scene("aproach")
    with pytest.raises(SettingError, match="wheel"):
        make_scene("approach", shape="cube")


def test_the_ideal_stage_follows_a_twist_until_the_command_timeout():
    stage = make_ideal_stage(0.0)
    stage.set_velocity((0.01, np.nan, 0.2, -0.1), 0.0)
    stage.advance(0.1)
    assert stage.true_position == pytest.approx([0.001, 0, 0.02, -0.01])
    stage.advance(1.0)
    assert stage.true_position[0] == pytest.approx(0.0025, abs=1.1e-4)


def test_the_ideal_stage_stops_at_its_travel_limit():
    stage = make_ideal_stage(0.0)
    stage.set_velocity((0, 0, 0, -10.0), 0.0)
    stage.advance(0.2)
    assert project_part(stage, RIG).scale == pytest.approx(0.5 / 0.15)
