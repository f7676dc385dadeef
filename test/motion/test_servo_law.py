"""The control law and its guards, with an ideal stage, in simulated time."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros.errors import SettingError
from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.velocity_law import VelocityLaw
from pixtrack_ros.station.goal import AXES

IDENTITY = np.eye(3)


def simulate_servo(start, seconds=10, stage_to_camera=IDENTITY, **settings):
    """Return the servo, and the offsets and velocities in the camera's frame."""
    servo = VelocityLaw(ServoSettings(**settings), 0.0)
    offsets, velocities = [np.array(start, float)], []
    for tick in range(round(seconds * RATE)):
        if tick % 3 == 0:  # A 33 Hz camera with 30 ms of latency.
            servo.add_offset(offsets[max(tick - 3, 0)], 0.03, tick / RATE)
        linear, angular = servo.compute_twist(tick / RATE)
        angular_velocity = np.linalg.det(stage_to_camera) * stage_to_camera @ angular
        velocities.append(np.append(stage_to_camera @ linear, angular_velocity))
        offsets.append(offsets[-1] + velocities[-1] / RATE)
    return servo, np.array(offsets), np.array(velocities)


def test_the_servo_settles_within_its_limits_and_drives_only_its_axes():
    servo, offsets, velocities = simulate_servo([0.03, -0.02, 0.01, 0, 0, 0.2])
    assert not servo.fault
    assert offsets[-1] == pytest.approx([0, 0, 0.01, 0, 0, 0.2], abs=1e-5)
    assert offsets[:, 0].min() > -1e-5 and not velocities[-1].any()
    assert np.linalg.norm(velocities, axis=1).max() == pytest.approx(0.01)
    assert np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() * RATE < 0.05 + 1e-9


@pytest.mark.parametrize(
    "matrix", ["0,-1,0, 1,0,0, 0,0,1", "-1,0,0, 0,1,0, 0,0,1", "0,0,1, 1,0,0, 0,-1,0"]
)
def test_camera_to_stage_supports_rotated_and_mirrored_cameras(matrix):
    stage_to_camera = np.array(matrix.split(","), float).reshape(3, 3).T
    options = {"camera_to_stage": matrix, "frame_id": "stage", "axes": "x,y,z,angle"}
    servo, offsets, velocities = simulate_servo(
        [0.01, -0.02, 0.01, 0, 0, 0.2], stage_to_camera=stage_to_camera, **options
    )
    assert not servo.fault and abs(offsets[-1]).max() < 5e-4
    assert abs(velocities[:, 5]).max() == pytest.approx(math.radians(5))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"start": [0.04, 0.04, 0, 0, 0, 0]}, "max_offset"),
        ({"start": [0, 0, 0, 0, 0, 1.0], "axes": "angle"}, "max_turn"),
        ({"start": [0, 0, 0, 0.5, 0.5, 0.5], "axes": "tilt_x,tilt_y,angle"}, "max_turn"),
        ({"start": [0.03, 0, 0, 0, 0, 0], "max_travel": 0.02}, "max_travel"),
    ],
)
def test_the_servo_disables_itself_at_a_limit(options, reason):
    servo, offsets, velocities = simulate_servo(**options)
    assert reason in servo.fault and not velocities[-1].any()
    assert np.linalg.norm(offsets[-1, :3] - offsets[0, :3]) < 0.03


def test_a_stale_offset_stops_the_servo_at_once_and_disables_it_later():
    servo = VelocityLaw(ServoSettings(), 0.0)
    servo.add_offset(np.array([0.01, 0, 0, 0, 0, 0]), 0.04, 0.0)
    assert servo.compute_twist(0.05)[0][0] < 0
    assert not servo.compute_twist(0.07)[0].any() and "0.110 s" in servo.pause_reason
    servo.compute_twist(1.99)
    assert not servo.fault
    servo.compute_twist(2.01)
    assert "no valid offset for 2 s" in servo.fault


@pytest.mark.parametrize(
    "parameters",
    [
        {"camera_to_stage": [2, 0, 0, 0, 1, 0, 0, 0, 1], "frame_id": "stage"},
        {"camera_to_stage": "1,0,0", "frame_id": "stage"},
        {"camera_to_stage": "0,1,0,1,0,0,0,0,1"},
        {"frame_id": "base_link"},
        {"axes": "x,roll"},
    ],
)
def test_invalid_settings_are_rejected_with_the_parameter_name(parameters):
    with pytest.raises(SettingError, match=next(iter(parameters))):
        VelocityLaw(ServoSettings(**parameters), 0.0)


OFFSET_VALUES = st.floats(-0.03, 0.03) | st.floats()


@given(st.lists(st.tuples(st.tuples(*6 * [OFFSET_VALUES]), st.floats(-1, 1), st.floats(0, 0.2))))
def test_no_offset_causes_a_command_beyond_the_limits(events):
    servo, now = VelocityLaw(ServoSettings(axes=AXES), 0.0), 0.0
    for offset, age, interval in events:
        servo.add_offset(np.array(offset), age, now)
        now += interval
        linear, angular = servo.compute_twist(now)
        assert math.hypot(*linear) <= 0.01 + 1e-12 and math.hypot(*angular) <= 0.0873
        if abs(age) > 0.1 or not np.isfinite(offset).all():
            assert not linear.any() and not angular.any()
