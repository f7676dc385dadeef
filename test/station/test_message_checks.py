"""Shared topics and dropped frames, in simulated time."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros.station.frame_ids import FrameIdCheck
from pixtrack_ros.station.frame_log import FrameLog
from pixtrack_ros.station.publishers import PublisherCheck
from pixtrack_ros.tracking.timeline import Timeline

PERIOD = 1 / 30


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(1, 30), st.booleans())
def test_interleaved_publishers_are_detected(
    first_start, second_start, frame_interval, has_numbers
):
    check, accepted_flags = PublisherCheck(), []
    for frame in range(150):
        accepted_flags.append(
            check.accept_message(2, first_start + frame if has_numbers else None, frame * PERIOD)
        )
        if frame % frame_interval == 0:
            number = second_start + frame // frame_interval if has_numbers else None
            accepted_flags.append(check.accept_message(2, number, (frame + 0.5) * PERIOD))
    assert check.is_shared and not any(accepted_flags[-50:])
    assert check.accept_message(1, first_start + 150 if has_numbers else None, 5.1)


@pytest.mark.parametrize("has_numbers", [True, False])
def test_a_restarted_publisher_is_accepted(has_numbers):
    check = PublisherCheck()
    for publisher_count, start in [(1, 0), (2, 11)]:
        for number in range(1, 300):
            assert check.accept_message(
                publisher_count, number if has_numbers else None, start + number * PERIOD
            )


def test_drops_are_counted_from_stamps_without_sequence_numbers():
    log, timeline = FrameLog(now=0.0), Timeline()
    for index in (1, 2, 3, 4, 5, 9, 10, 12):
        log.add_frame(stamp := 50 + index / 30, timeline.advance(stamp), None, 0.002)
    values, problems = log.summarize_frames(now=2.0)
    assert (values["dropped"], values["rate_hz"], values["latency_ms"]) == (4, 4.0, 2.0)
    assert "dropped 4 frames" in problems[0]
    assert log.summarize_frames(now=3.0)[1] == []


def test_a_backward_stamp_is_reported_as_a_gap():
    log, timeline = FrameLog(now=0.0), Timeline()
    for stamp in 50.0, 49.8:
        log.add_frame(stamp, timeline.advance(stamp), None, 0.002)
    (problem,) = log.summarize_frames(now=1.0)[1]
    assert "image stamps jumped back" in problem and "gap" in problem


def check_frame_ids(frame_ids, period=PERIOD):
    check = FrameIdCheck()
    return [check.accept_image(name, index * period) for index, name in enumerate(frame_ids)]


@given(st.integers(1, 300), st.integers(1, 300))
def test_alternating_frame_ids_are_rejected_until_one_remains(first_count, second_count):
    cycle = "a" * first_count + "b" * second_count
    accepted_flags = check_frame_ids(4 * cycle + "b" * 901)
    assert not any(accepted_flags[len(cycle) + first_count : 4 * len(cycle)])
    assert not accepted_flags[len(cycle)] and accepted_flags[-1]


def test_alternating_triggered_cameras_are_rejected():
    assert not any(check_frame_ids(5 * "ab", period=100)[2:])


def test_a_camera_restarted_under_another_frame_id_loses_one_image():
    assert check_frame_ids("aaabbb") == [True, True, True, False, True, True]


def test_unique_frame_ids_are_accepted_in_bounded_memory():
    check = FrameIdCheck()
    assert all(check.accept_image(str(index), index * PERIOD) for index in range(10_000))
    assert len(pickle.dumps(check)) < 1000
