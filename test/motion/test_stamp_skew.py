"""Skewed stamps, in simulated time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros.motion.stamp_skew import StampSkew

PERIOD, TIMEOUT = 1 / 30, 0.1


class FakeCamera:
    def __init__(self):
        self.estimator, self.now = StampSkew(), 0.0

    def send_frames(self, age, frame_count=10):
        """Return the last frame's corrected age."""
        for _ in range(frame_count):
            self.now += PERIOD
            corrected = self.estimator.correct_age(age, self.now, TIMEOUT)
        return corrected


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 0.05))
def test_each_camera_restart_may_have_its_own_skew(first_skew, second_skew, latency):
    camera = FakeCamera()
    assert 0 <= camera.send_frames(first_skew + latency) < TIMEOUT - PERIOD
    camera.now += 2
    assert 0 <= camera.send_frames(second_skew + latency) < TIMEOUT - PERIOD


def test_correct_stamps_are_unchanged():
    assert FakeCamera().send_frames(0.045) == 0.045


@pytest.mark.parametrize("skew", [0.0, 0.6])
@pytest.mark.parametrize("gap", [0.0, 0.3])
def test_a_latency_increase_is_not_treated_as_skew(skew, gap):
    camera = FakeCamera()
    camera.send_frames(skew + 0.03)
    camera.now += gap
    assert camera.send_frames(skew + 0.33, frame_count=300) > TIMEOUT


@pytest.mark.parametrize("age", [1.2, 3600, -5])
def test_recorded_stamps_stay_stale_and_do_not_affect_later_ones(age):
    camera = FakeCamera()
    assert camera.send_frames(age, frame_count=300) == age
    assert camera.send_frames(0.5) < TIMEOUT


def test_a_repeated_stamp_is_not_treated_as_skew():
    estimator = StampSkew()
    assert all(
        estimator.correct_age(0.5 + step / 500, step / 500, TIMEOUT) > TIMEOUT for step in range(99)
    )
