"""The continuous servo in six axes, with an ideal stage, in simulated time."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.velocity_law import VelocityLaw
from pixtrack_ros.station.goal import AXES

START = (0.01, -0.02, 0.015, 0.06, -0.08, 0.17)
TILTED = (0, 0, 0, 0.2, 0, 0)
TILT_NOISE = math.radians(0.3)
IDENTITY = np.eye(3)


def simulate_servo(
    start,
    seconds=4.0,
    stage_to_camera=IDENTITY,
    axis_gains=1.0,
    tilt_noise=0.0,
    has_tilt=lambda frame_index: True,
    **settings,
):
    """Return the servo, and the true offsets and the commands in the camera's frame."""
    servo, rng = (
        VelocityLaw(ServoSettings(**{"axes": AXES} | settings), 0.0),
        np.random.default_rng(0),
    )
    orientation, offsets, commands = Rotation.from_rotvec(start[3:]), [np.array(start, float)], []
    angular_to_camera = np.linalg.det(stage_to_camera) * stage_to_camera
    for tick in range(round(seconds * RATE)):
        if tick % 3 == 0:  # A 33 Hz camera with 30 ms of latency.
            measured = offsets[max(tick - 3, 0)] + rng.normal(0, 1e-7, 6)
            measured[3:5] = (measured[3:5] + rng.normal(0, tilt_noise, 2)) * has_tilt(tick // 3)
            servo.add_offset(measured, 0.03, tick / RATE)
        linear, angular = servo.compute_twist(tick / RATE)
        if servo.fault:
            break
        commands.append(np.append(stage_to_camera @ linear, angular_to_camera @ angular))
        step = commands[-1] * axis_gains / RATE
        orientation = Rotation.from_rotvec(step[3:]) * orientation
        offsets.append(np.append(offsets[-1][:3] + step[:3], orientation.as_rotvec()))
    return servo, np.array(offsets), np.array(commands)


@pytest.mark.parametrize("matrix", [IDENTITY, np.diag([-1.0, 1, 1]), IDENTITY[[2, 0, 1]]])
def test_six_axes_converge_within_the_limits_and_without_overshoot(matrix):
    options = {"frame_id": "stage", "camera_to_stage": matrix.ravel().tolist()}
    servo, offsets, commands = simulate_servo(START, 6, matrix.T, **options)
    assert not servo.fault
    assert (abs(offsets[-1]) <= [2e-5, 2e-5, 2e-4, 5e-4, 5e-4, 5e-4]).all()
    assert (offsets * np.sign(START)).min() > -1e-6
    assert np.linalg.norm(commands[:, 3:], axis=1).max() == pytest.approx(math.radians(5))
    assert np.linalg.norm(np.diff(commands[:, 3:], axis=0), axis=1).max() * RATE < 0.5 + 1e-9


def test_a_tilt_below_deadband_tilt_is_not_driven():
    _, _, commands = simulate_servo((0, 0, 0, 0.009, 0.02, 0), 0.5, deadband_tilt=0.01)
    assert not commands[:, 3].any() and commands[:, 4].min() < 0


@pytest.mark.parametrize(
    "has_tilt", [lambda index: True, lambda index: index % 3 > 0], ids=["steady", "intermittent"]
)
@pytest.mark.parametrize(("gain", "cause"), [(0, "stage is jammed"), (-1, "axis is reversed")])
def test_a_jammed_or_reversed_tilt_axis_is_a_fault(gain, cause, has_tilt):
    servo, _, commands = simulate_servo(TILTED, axis_gains=[1, 1, 1, gain, 1, 1], has_tilt=has_tilt)
    assert "a turn of" in servo.fault and abs(commands[:, 3].sum()) / RATE < 0.04
    assert cause in servo.fault


@pytest.mark.parametrize("axes", [AXES, "x,y,z,angle"])
@pytest.mark.parametrize("period", [1, 2, 30])
def test_noisy_and_intermittent_tilt_is_no_fault(axes, period):
    servo, offsets, commands = simulate_servo(
        START, tilt_noise=TILT_NOISE, has_tilt=lambda index: index % period < period / 2, axes=axes
    )
    assert not servo.fault and abs(offsets[-1, 5]) < 0.01
    assert commands[:, 3:5].any() == ("tilt_x" in axes)


@pytest.mark.parametrize("gain", [0, -1])
def test_tilt_noise_does_not_hide_a_jammed_or_reversed_tilt_axis(gain):
    servo, _, commands = simulate_servo(
        TILTED, axis_gains=[1, 1, 1, gain, 1, 1], tilt_noise=TILT_NOISE
    )
    assert "a turn of" in servo.fault and abs(commands[:, 3].sum()) / RATE < 0.15


def test_tilt_noise_does_not_hide_a_jammed_linear_axis():
    start, gains = (0.02, 0, 0, 0, 0, 0), [0, 1, 1, 1, 1, 1]
    servo, _, commands = simulate_servo(start, axis_gains=gains, tilt_noise=TILT_NOISE)
    assert "max_unseen_travel" in servo.fault and abs(commands[:, 0].sum()) / RATE < 0.004
