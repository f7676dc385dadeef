"""The rest test. REST_TRIALS=100000 measures its false-alarm rate."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros.station.rest import measure_rest

TRIAL_COUNT = int(os.environ.get("REST_TRIALS", 2000))
TIMES = np.arange(72) / 30


@pytest.mark.parametrize(("sample_count", "max_rate"), [(18, 0.12), (36, 0.016), (72, 0.002)])
def test_the_false_alarm_rate_for_noise_far_above_the_tolerance(sample_count, max_rate):
    trials = np.random.default_rng(0).normal(0, 0.2, (TRIAL_COUNT, sample_count))
    rate = np.mean([measure_rest(TIMES[:sample_count], row, 0.0, 0.2) is None for row in trials])
    print(f"{sample_count} samples: {rate:.5f}")
    assert rate <= max_rate


@given(st.floats(1.5, 14), st.floats(0, 6.3), st.floats(0.05, 0.6))
def test_vibration_is_rest_and_is_measured(frequency, phase, amplitude):
    values = 100 + amplitude * np.sin(2 * np.pi * frequency * TIMES + phase)
    rest = measure_rest(TIMES, values, 0.02, 0.2)
    assert rest.mean == pytest.approx(100, abs=0.12 * amplitude)
    assert rest.vibration == pytest.approx(amplitude / 2**0.5, rel=0.1)


@pytest.mark.parametrize(
    "motion",
    [
        0.5 * TIMES,
        0.5 * (TIMES > 2.3),
        0.5 * (TIMES > 2.35),
        3 * np.maximum(TIMES - 2.1, 0),
        np.sin(np.pi * TIMES / 2.4),
        2 * np.sin(30 * TIMES),
    ],
    ids=["drift", "step", "last frame", "start", "out and back", "large oscillation"],
)
def test_motion_is_not_rest(motion):
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(0, 0.004, len(TIMES))
        assert measure_rest(TIMES, motion + noise, 0.02, 0.2) is None
