"""The goal's averaging and the hold time, frame by frame."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros import Estimate, State
from pixtrack_ros.errors import RequestError, SettingError
from pixtrack_ros.station.goal import Goal, Offset
from pixtrack_ros.station.history import MeasurementHistory
from pixtrack_ros.station.settings import AlignmentSettings
from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.timeline import Timeline


def make_estimate(x=100.0, angle=0.0, refined=True, angle_sigma=1e-4):
    covariance = np.diag([1e-5, 1e-5, 1e-8, angle_sigma**2])
    return Estimate(
        State.TRACKING, make_centered_box(x, 50, 80, 80), 1.0, angle, 1.0, refined, covariance
    )


def make_history(estimates, rate=30):
    history, timeline = MeasurementHistory(), Timeline()
    for index, estimate in enumerate(estimates):
        history.add_estimate(estimate, timeline.advance(1.7e9 + index / rate))
    return history


def iter_aligned_flags(stamps, offsets=None, sigma=1e-6, **settings):
    history, timeline = MeasurementHistory(), Timeline()
    for stamp, offset in zip(stamps, offsets or [0.0] * len(stamps), strict=True):
        history.add_estimate(make_estimate(), timeline.advance(stamp))
        measured = Offset(np.array([offset, 0, 1, 1, 1, 1]), np.full(6, sigma))
        yield history.update_hold(measured, AlignmentSettings(**settings))


def test_the_goal_is_the_mean_of_the_last_frames_across_the_angle_wrap():
    jittered_estimates = [
        make_estimate(100 + 0.01 * sign, sign * (math.pi - 1e-4)) for sign in (1, -1) * 5
    ]
    goal = (
        make_history([make_estimate(300), *jittered_estimates])
        .measure_goal(AlignmentSettings())
        .goal
    )
    assert (*goal[:3], abs(goal.angle)) == pytest.approx((100, 50, 1, math.pi))


@pytest.mark.parametrize(
    ("estimates", "reason"),
    [
        ([make_estimate()] * 9, "refined throughout"),
        (
            [make_estimate()] * 20 + [make_estimate(refined=False)] + [make_estimate()] * 5,
            "refined throughout",
        ),
        ([make_estimate(100 + 0.03 * step) for step in range(20)], "not at rest"),
        ([make_estimate(angle=0.002 * step) for step in range(20)], "not at rest"),
    ],
)
def test_a_goal_is_refused_with_its_reason(estimates, reason):
    with pytest.raises(RequestError, match=reason):
        make_history(estimates).measure_goal(AlignmentSettings())


def test_the_unmeasured_angle_of_a_round_part_is_no_motion():
    estimates = [make_estimate(angle=0.05 * (step % 2), angle_sigma=0.1) for step in range(12)]
    assert make_history(estimates).measure_goal(AlignmentSettings()).goal.center_x == 100


@pytest.mark.parametrize(("rate", "frame_count"), [(2, 1), (30, 9), (200, 60)])
def test_the_hold_is_timed_by_stamps_at_any_rate(rate, frame_count):
    assert (
        list(iter_aligned_flags([1.7e9 + index / rate for index in range(70)])).index(True)
        == frame_count
    )


def test_zero_stamps_count_as_30_hz_and_a_rewind_restarts_the_hold():
    assert list(iter_aligned_flags([0.0] * 12)).index(True) == 9
    assert list(iter_aligned_flags([5, 6, 2, 2.1, 2.4])) == [False, True, False, False, True]


def test_one_frame_out_of_tolerance_restarts_the_hold():
    offsets = [0, 0, -2e-4, 0, 0]
    assert list(iter_aligned_flags([1, 2, 3, 4, 5], offsets)) == [False, True, False, False, True]


def test_alignment_depends_on_sigma_and_aligned_axes():
    assert not any(iter_aligned_flags([1, 2], sigma=5e-5))
    assert not any(iter_aligned_flags([1, 2], [9e-5, 9e-5], sigma=1e-5))
    assert not any(iter_aligned_flags([1, 2], aligned_axes=["x", "angle"]))


@given(st.text() | st.lists(st.floats() | st.integers() | st.text(), max_size=5) | st.floats())
def test_a_goal_parameter_is_finite_or_refused(value):
    try:
        goal = AlignmentSettings(goal=value).goal
    except SettingError as error:
        assert str(error).startswith("goal")
    else:
        assert goal is None or (isinstance(goal, Goal) and np.isfinite(goal).all())


def make_vibration(rng, frequency, rate, duration=3.0, amplitude=0.1):
    times = np.arange(round(duration * rate)) / rate
    wave = amplitude * np.sin(math.tau * frequency * times + rng.uniform(0, math.tau))
    return 100 + wave + rng.normal(0, 0.003, len(times))


@pytest.mark.parametrize("rate", [10, 30, 200])
@pytest.mark.parametrize("frequency", [1, 3.3, 12, 24.5, 29.3, 49])
def test_a_goal_is_taught_under_floor_vibration(frequency, rate):
    rng = np.random.default_rng(0)
    for _ in range(3):
        history = make_history(map(make_estimate, make_vibration(rng, frequency, rate)), rate)
        measured = history.measure_goal(AlignmentSettings())
        assert measured.goal.center_x == pytest.approx(100, abs=0.1)


def test_the_response_includes_the_vibration():
    history = make_history(map(make_estimate, make_vibration(np.random.default_rng(0), 12, 30)))
    response = history.measure_goal(AlignmentSettings()).format_response()
    values, sigmas = response.removeprefix("the goal is ").split(" ", 1)
    assert AlignmentSettings(goal=values).goal == pytest.approx((100, 50, 1, 0, 0, 0), abs=0.01)
    assert "x 0.07" in sigmas and "y 0.003" in sigmas


@pytest.mark.parametrize("amplitude", [0, 0.1])
@pytest.mark.parametrize(
    "motion",
    [np.arange(90) / 30, 1.0 * (np.arange(90) > 85), 0.5 * np.maximum(np.arange(90) - 87, 0)],
    ids=["drift", "step", "start"],
)
def test_a_goal_is_refused_during_motion(motion, amplitude):
    rng = np.random.default_rng(0)
    for frequency in rng.uniform(1, 50, 10):
        positions = make_vibration(rng, frequency, 30, amplitude=amplitude) + motion
        with pytest.raises(RequestError, match="not at rest"):
            make_history(map(make_estimate, positions)).measure_goal(AlignmentSettings())


def test_a_slow_camera_teaches_a_goal_from_three_images():
    assert (
        make_history([make_estimate()] * 3, rate=0.5)
        .measure_goal(AlignmentSettings())
        .goal.center_x
        == 100
    )


@pytest.mark.parametrize("visible_count", [0, 5])
def test_a_goal_is_refused_if_the_angle_is_not_measured(visible_count):
    estimates = [make_estimate(angle_sigma=3.2)] * 20 + [make_estimate()] * visible_count
    with pytest.raises(RequestError, match="angle is not measured"):
        make_history(estimates).measure_goal(AlignmentSettings())
    make_history(estimates + [make_estimate()] * 10).measure_goal(AlignmentSettings())
