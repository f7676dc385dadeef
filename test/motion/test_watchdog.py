"""The servo's watchdog with fault-free and faulty stages and cameras, in simulated time."""

import math
import os
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.velocity_law import VelocityLaw

# From docs/controllers.md: frame period, timeout, gain.
CAMERAS = [(1 / 30, 0.1, 2.0), (0.1, 0.2, 1.5), (0.5, 0.7, 0.5)]
AXIS_SCALES = np.array([1, 1, 1, 9.0])  # 9 rad take as long to correct as 1 m.


@dataclass
class ServoLoop:
    start: tuple = (0.005, 0, 0, 0)
    axes: str = "x,y"
    camera: tuple = CAMERAS[0]
    latency: float = 0.03
    lag: float = 0.02
    is_first_order: bool = False
    backlash: float = 0.0
    noise: float = 3e-6
    roll: float = 0.0
    scale: float = 1.0
    pivot: float = 0.0
    steps: list = field(default_factory=list)
    jams_at: float = math.inf
    freezes_at: float = math.inf
    seconds: float = 4.0
    seed: int = 0

    def simulate(self):
        """Return the servo, and the commanded distance: since the jam or freeze, if any."""
        (period, timeout, gain), rng = self.camera, np.random.default_rng(self.seed)
        servo = VelocityLaw(
            ServoSettings(axes=self.axes, timeout=timeout, gain=gain, max_travel=1), 0.0
        )
        cos, sin = self.scale * math.cos(self.roll), self.scale * math.sin(self.roll)
        stage_to_camera = np.array([[cos, -sin, 0, self.pivot], [sin, cos, 0, 0], *np.eye(4)[2:]])
        motor, true_position, velocity = np.zeros((3, 4))
        commands = deque([velocity] * (0 if self.is_first_order else round(self.lag * RATE)))
        half_backlash, in_flight, exposed_at = (
            self.backlash * AXIS_SCALES / 2,
            deque(),
            -period * rng.random(),
        )
        fault_at = min(self.jams_at, self.freezes_at)
        measured, commanded_distance = np.array(self.start, float), 0.0
        for now in np.arange(0, self.seconds, 1 / RATE).tolist():
            if now >= exposed_at + period:
                exposed_at += period
                if now < self.freezes_at:
                    disturbance = sum(step for time, step in self.steps if time < now)
                    measured = self.start + stage_to_camera @ true_position + disturbance
                    measured = measured + rng.normal(0, self.noise, 4) * AXIS_SCALES
                in_flight.append((now, measured))
            while in_flight and in_flight[0][0] + self.latency <= now:
                stamp, offset = in_flight.popleft()
                servo.add_offset(np.insert(offset, 3, [0, 0]), now - stamp, now)
            linear, angular = servo.compute_twist(now)
            if servo.fault:
                break
            commanded_distance += math.hypot(*linear) / RATE * (not now < fault_at < math.inf)
            commands.append(np.append(linear, angular[2]))
            filter_gain = 1 / (1 + self.lag * RATE) if self.is_first_order else 1
            velocity = velocity + filter_gain * (commands.popleft() - velocity)
            motor = motor + velocity / RATE * (now < self.jams_at)
            true_position = np.minimum(
                np.maximum(true_position, motor - half_backlash), motor + half_backlash
            )
        return servo, commanded_distance


def make_random_offset(rng, min_length, max_length):
    direction = rng.normal(size=4) * [1, 1, 0, 1]
    return (
        direction
        / np.linalg.norm(direction)
        * AXIS_SCALES
        * min_length
        * (max_length / min_length) ** rng.random()
    )


def make_fault_free_loop(seed):
    rng = np.random.default_rng(seed)
    camera = period, timeout, gain = CAMERAS[rng.choice(3, p=(0.7, 0.2, 0.1))]
    latency, seconds = rng.uniform(0, 0.05), 8 / gain
    steps = [
        (rng.uniform(0, seconds), make_random_offset(rng, 1e-4, 8e-3))
        for _ in range(rng.integers(5))
    ]
    return ServoLoop(
        start=make_random_offset(rng, 1e-5, 0.02),
        axes=rng.choice(["x,y", "x,y,angle", "x,y,z,angle"]),
        camera=camera,
        latency=latency,
        lag=min(rng.uniform(0, 1.5), 1) * (0.35 / gain - period - latency),
        is_first_order=rng.random() < 0.5,
        backlash=rng.choice([0, 2e-5, 1e-4, 5e-4]),
        noise=rng.choice([0, 3e-6, 2e-5, 1e-4]),
        roll=rng.normal(0, 0.1),
        scale=rng.uniform(0.85, 1.2),
        pivot=rng.uniform(-0.05, 0.05),
        steps=steps,
        seconds=seconds,
        seed=seed,
    )


def test_fault_free_loops_never_trip():
    loop_count = int(os.environ.get("SOUND_LOOPS", 15))
    faults = {seed: make_fault_free_loop(seed).simulate()[0].fault for seed in range(loop_count)}
    assert {seed: fault for seed, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"freezes_at": 0.0}, "camera is frozen"),
        ({"freezes_at": 0.3}, "camera is frozen"),
        ({"jams_at": 0.0}, "stage is jammed"),
        ({"jams_at": 0.3}, "stage is jammed"),
        ({"roll": math.pi / 2}, "camera is turned"),
        ({"roll": -math.pi / 2}, "camera is turned"),
        ({"roll": math.pi}, "camera is turned"),
    ],
)
def test_a_fault_is_reported_within_4_mm(fault, cause):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        loop = ServoLoop(
            make_random_offset(rng, 5e-4, 0.03) * [1, 1, 0, 0], seconds=20, seed=seed, **fault
        )
        servo, commanded_distance = replace(loop, latency=rng.uniform(0, 0.05)).simulate()
        assert cause in servo.fault and commanded_distance < 0.004


def test_a_jammed_rotation_is_reported():
    servo, _ = ServoLoop((0, 0, 0, 0.1), axes="x,y,angle", jams_at=0.3).simulate()
    assert "a turn of 1." in servo.fault and "max_unseen_turn" in servo.fault


def test_a_jam_is_not_hidden_by_vibration():
    servo, commanded_distance = ServoLoop(jams_at=0.0, noise=1e-4).simulate()
    assert "jammed" in servo.fault and commanded_distance < 0.004


def test_many_small_corrections_in_one_direction_do_not_accumulate():
    steps = [(second, np.array([2e-4, 0, 0, 0])) for second in range(40)]
    assert not ServoLoop((0, 0, 0, 0), steps=steps, seconds=40).simulate()[0].fault
