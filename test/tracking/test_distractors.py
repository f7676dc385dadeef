"""An identical part, the twin, is never mistaken for the target."""

from dataclasses import replace

import numpy as np
import pytest
from tracking_helpers import (
    DISTANT,
    START,
    get_shared_tracker,
    has_reject_reason,
    is_measured_at,
    is_never_tracking,
    make_initialized_tracker,
    make_resumed_tracker,
    make_rig,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.reject_reason import RejectReason

DISTRACTOR_REASONS = RejectReason.DISTRACTOR, RejectReason.MOVED_DISTRACTOR
LOWER_LEFT = Placement(110, 230)
BLACKOUT = 11 * [Layout(START, light=0.0)]  # Longer than coast_time.


def is_rejected_as_distractor(estimate):
    return any(has_reject_reason(estimate, reason) for reason in DISTRACTOR_REASONS)


def test_twin_that_appeared_beside_the_target_is_rejected():
    rig, twin = make_rig(), Placement(START.x + 85, START.y)
    tracker = make_initialized_tracker(rig)
    track_layouts(tracker, rig, 8 * [Layout(START, twin=twin)])
    estimates = track_layouts(tracker, rig, 4 * [Layout(None, twin=twin)])
    assert is_never_tracking(estimates) and is_rejected_as_distractor(estimates[-1])
    assert is_measured_at(tracker.update(rig.render(Layout(START, twin=twin))), START)


def test_twin_that_moves_to_the_last_position_of_the_target_is_rejected():
    rig = make_rig()
    tracker = make_initialized_tracker(rig, twin=Placement(220, START.y))
    layouts = [Layout(None, twin=Placement(x, START.y)) for x in np.linspace(220, START.x, 17)]
    assert is_never_tracking(track_layouts(tracker, rig, layouts + 3 * layouts[-1:]))


def test_target_is_distinguished_from_its_twin_after_a_jump():
    rig = make_rig()
    tracker = make_initialized_tracker(rig, twin=DISTANT)
    estimates = track_layouts(tracker, rig, 3 * [Layout(LOWER_LEFT, twin=DISTANT)])
    assert is_measured_at(estimates[-1], LOWER_LEFT)


def test_resumed_target_with_two_matches_is_lost_as_ambiguous():
    tracker = make_resumed_tracker(get_shared_tracker().target)
    layout = Layout(START, twin=replace(DISTANT, angle=2.0))
    estimates = track_layouts(tracker, make_rig(), 3 * [layout])
    assert {estimate.state for estimate in estimates} == {"lost"}
    assert has_reject_reason(estimates[-1], RejectReason.AMBIGUOUS)


def test_target_and_twin_that_moved_during_a_blackout_are_ambiguous():
    rig, twin = make_rig(), Placement(START.x + 100, START.y)
    tracker = make_initialized_tracker(rig, twin=twin)
    moved = Layout(Placement(START.x + 60, START.y), twin=Placement(twin.x + 60, twin.y))
    estimates = track_layouts(tracker, rig, BLACKOUT + 3 * [moved])
    assert is_never_tracking(estimates)
    assert has_reject_reason(estimates[-1], RejectReason.AMBIGUOUS)


def test_static_target_is_distinguished_from_a_twin_that_appeared_during_a_blackout():
    rig, layouts = make_rig(), [*BLACKOUT, Layout(START, twin=DISTANT)]
    assert is_measured_at(track_layouts(make_initialized_tracker(rig), rig, layouts)[-1], START)


@pytest.fixture
def large_rig():
    """A search of this image takes long enough to cause a gap in the stamps."""
    return make_rig("bracket", "plain", size=(1280, 960), part_size=50)


@pytest.fixture
def tracker_after_search(large_rig):
    """Its last frame, at stamp 1.0, followed a gap and so was searched."""
    tracker = Tracker()
    tracker.init(large_rig.render(Layout(START)), large_rig.make_box(START), 0.0)
    assert is_measured_at(tracker.update(large_rig.render(Layout(START)), 1.0), START)
    return tracker


def test_gap_after_a_search_starts_no_new_search_for_a_static_target(
    large_rig, tracker_after_search
):
    read_widths = []

    class RecordingFrame(Frame):
        def _convert(self, left, top, right, bottom):
            read_widths.append(right - left)
            return super()._convert(left, top, right, bottom)

    frame = RecordingFrame(large_rig.render(Layout(START)))
    assert is_measured_at(tracker_after_search.update(frame, 1.35), START)
    assert max(read_widths) < 400


def test_twin_that_replaces_the_target_during_a_search_is_ambiguous(
    large_rig, tracker_after_search
):
    layout = Layout(Placement(900, 700), twin=Placement(START.x + 10, START.y))
    estimate = tracker_after_search.update(large_rig.render(layout), 1.35)
    assert has_reject_reason(estimate, RejectReason.AMBIGUOUS)


def test_twin_in_an_unsearched_frame_is_rejected_later(large_rig, tracker_after_search):
    twin = Placement(900, 700)
    both, twin_only = (large_rig.render(Layout(part, twin=twin)) for part in (START, None))
    assert is_measured_at(tracker_after_search.update(both, 1.35), START)
    assert is_rejected_as_distractor(tracker_after_search.update(twin_only, 1.7))


def test_twin_at_the_predicted_position_is_rejected_if_the_target_stopped_during_a_gap():
    rig, tracker, twin = make_rig(), Tracker(), Placement(300, START.y)
    tracker.init(rig.render(Layout(START, twin=twin)), rig.make_box(START), 0.0)
    for index in range(1, 11):
        part = Placement(START.x + 5 * index, START.y)
        tracker.update(rig.render(Layout(part, twin=twin)), index / 30)
    assert is_measured_at(tracker.update(rig.render(Layout(part, twin=twin)), 1.2), part)


def test_slightly_backward_stamp_keeps_the_known_twin():
    rig, tracker = make_rig(), Tracker()
    both, twin_only = (rig.render(Layout(part, twin=DISTANT)) for part in (START, None))
    tracker.init(rig.render(Layout(START)), rig.make_box(START), 5.0)
    estimates = [tracker.update(both, 5 + index / 30) for index in range(1, 9)]
    assert is_measured_at(estimates[-1], START)
    assert is_never_tracking([tracker.update(twin_only, 5.26 + index / 30) for index in range(4)])


def test_new_match_is_rejected_if_the_twin_has_left_its_position():
    rig = make_rig()
    tracker = make_initialized_tracker(rig, twin=DISTANT)
    assert is_never_tracking(track_layouts(tracker, rig, 3 * [Layout(None, twin=LOWER_LEFT)]))


def test_target_is_accepted_at_the_former_position_of_a_twin():
    rig = make_rig()
    tracker = make_initialized_tracker(rig, twin=DISTANT)
    layouts = 13 * [Layout(START)] + 3 * [Layout(None)] + [Layout(DISTANT)]
    assert is_measured_at(track_layouts(tracker, rig, layouts)[-1], DISTANT)
