import cmath

import cv2
import numpy as np
import pytest

from pixtrack_ros.station.goal import Goal
from pixtrack_ros.station.observation import Observation, make_observation
from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.vision.camera import Camera

K, D = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]]), np.array([-0.3, 0.1, 0, 0, 0])


def make_estimate(x, y):
    return Estimate(
        State.TRACKING, make_centered_box(x, y, 40, 40), 1.0, 0.2, 1.0, True, np.eye(4) / 1e4
    )


def test_an_observation_round_trips_and_invalid_values_are_rejected():
    encoded = make_observation(
        make_estimate(100.123456, 90), Goal(1, 2), (640, 480), (70, 0, 200, 200), None
    )
    values = encoded.to_values() | {"sigma": "0.01"}
    decoded = Observation.from_values(values)
    assert decoded.pose == pytest.approx(encoded.pose, abs=1e-5) and decoded.goal == (1 + 2j, 0)
    assert decoded.margin_px == pytest.approx(30.1)
    assert decoded.margins == pytest.approx((30.12, 70.5, 169.88, 110))
    assert Observation.from_values(values | {"margins": ""}).margins == 4 * (30.1,)
    for change in {"place": "nan,0,0"}, {"sigma": "0"}, {"goal": "1,2"}, {"margins": "1,2"}:
        assert Observation.from_values(values | change) is None


def test_an_observation_is_undistorted():
    ray = np.array([[0.4, 0.3, 1.0]])
    pixel = cv2.projectPoints(ray, np.zeros(3), np.zeros(3), K, D)[0].ravel()
    lens = Camera((640, 480), tuple(K.ravel()), d=tuple(D)).get_lens((640, 480))
    observation = make_observation(make_estimate(*pixel), None, (640, 480), None, lens)
    assert cmath.isclose(observation.pose.point, 520 + 390j, abs_tol=0.01)
    assert (
        observation.pose.angle == pytest.approx(0.2, abs=1e-3)
        and "undistorted" in observation.camera
    )
