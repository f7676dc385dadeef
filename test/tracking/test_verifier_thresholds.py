"""Scenes whose result depends on one threshold of the verifier."""

import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from plate_helpers import (
    BRACKET,
    HOLES,
    POSE,
    RECTANGLE,
    assert_found,
    assert_pose,
    find_rejected,
    get_shared_tracker,
    make_bracket,
    teach_plate,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.plates import Mark, Piece, Plate, make_disc, make_rectangle, render_pieces

BLANK = Plate(RECTANGLE)
CLIPPED = Plate(((-40, -26), (28, -26), (40, -14), (40, 26), (-40, 26)))


def add_marks(plate, *marks):
    return replace(plate, marks=(*plate.marks, *marks))


def make_spots(seed, count, radius, gray, max_offset=(34, 20)):
    centers = np.random.default_rng(seed).uniform(np.negative(max_offset), max_offset, (count, 2))
    return [Mark(make_disc(x, y, radius), gray) for x, y in centers]


def teach_samples(plate, *samples):
    tracker = teach_plate(plate)
    for index, sample in enumerate(samples, 1):
        tracker.add_sample(render_pieces(Piece(sample, 95 + 2.3 * index, 82, 0.4), seed=index))
    return tracker


def assert_half_turn_ignored(tracker, plate):
    """Assert that `plate`, at 0.3 + π rad, is measured at the equivalent angle of 0.3 rad."""
    image = render_pieces(Piece(plate, angle=0.3 + math.pi), seed=1)
    assert_pose(tracker.search(image), Piece(plate, angle=0.3))


def test_a_sample_drops_the_stains_of_the_taught_piece():
    tracker = teach_samples(add_marks(CLIPPED, *make_spots(1, 4, 4, 110, (28, 14))), CLIPPED)
    assert assert_found(tracker, Piece(CLIPPED, **POSE)).coverage > 0.97


def test_a_mark_on_one_sample_makes_a_larger_one_near_it_optional():
    tracker = teach_samples(CLIPPED, add_marks(CLIPPED, Mark(make_disc(0, 0, 4))), CLIPPED)
    assert_found(tracker, Piece(add_marks(CLIPPED, Mark(make_disc(0, 0, 7))), **POSE))


def test_stains_on_the_samples_do_not_hide_an_extra_hole():
    stained = add_marks(CLIPPED, Mark(make_disc(0, 0, 9), 160))
    tracker, drilled = (
        teach_samples(CLIPPED, stained),
        replace(CLIPPED, holes=(make_disc(0, 0, 5),)),
    )
    assert "not taught" in find_rejected(tracker, Piece(drilled, **POSE)).reason


def test_a_long_edge_that_one_of_many_samples_lacks_is_dropped():
    painted = add_marks(CLIPPED, Mark(make_rectangle(-20, -10, 50, 50)))
    tracker = teach_samples(painted, *6 * [painted], CLIPPED)
    assert assert_found(tracker, Piece(CLIPPED, **POSE)).coverage > 0.95


def test_samples_drop_the_strokes_that_their_serial_numbers_share_by_chance():
    holes = make_disc(-28, -13, 5), make_disc(8, -13, 5)
    plate = Plate(RECTANGLE, holes, gray=130, serial_origin=(-8, 16), stain_count=2, burr_count=8)
    tracker = teach_plate(plate, "grained")
    for index in range(1, 5):
        piece = Piece(plate, 95 + 2.3 * index, 82, 0.4 * index, seed=45 + index)
        tracker.add_sample(render_pieces(piece, table="grained", seed=index))
    assert_found(tracker, Piece(plate, **POSE, seed=57), table="grained")


def test_a_shared_mark_amid_marks_that_differ_between_samples_is_optional():
    plate = add_marks(CLIPPED, Mark(make_disc(0, 0, 3.5)))
    samples = (
        add_marks(plate, Mark(make_disc(x, y, 2.5)), Mark(make_disc(-x, -y, 2.5)))
        for x, y in ((7, 0), (5, 5), (0, 7))
    )
    assert_found(teach_samples(plate, *samples), Piece(CLIPPED, **POSE))


def test_noise_in_a_negative_does_not_outweigh_its_faint_mark():
    tracker, plate = teach_plate(BRACKET), add_marks(BRACKET, Mark(make_disc(27, 17, 3), 140))
    assert tracker.add_negative(render_pieces(Piece(plate, angle=-1.0), noise_sigma=4)) == 1
    assert "add_negative" in find_rejected(tracker, Piece(plate, **POSE)).reason


def test_a_swap_for_a_negative_with_a_faint_mark_ends_the_track():
    tracker, plate = teach_plate(BRACKET), add_marks(BRACKET, Mark(make_disc(27, 17, 4), 155))
    tracker.add_negative(render_pieces(Piece(plate, angle=-1.0)))
    for seed in 1, 2:
        assert_pose(tracker.update(render_pieces(Piece(BRACKET), seed=seed)), Piece(BRACKET))
    assert "add_negative" in tracker.update(render_pieces(Piece(plate), seed=3)).reason


def test_a_swap_for_a_part_with_a_larger_hole_ends_the_track():
    tracker, plate = teach_plate(BRACKET), make_bracket((*HOLES[:2], make_disc(8, 17, 8)))
    assert_pose(tracker.update(render_pieces(Piece(BRACKET), seed=1)), Piece(BRACKET))
    assert "px off" in tracker.update(render_pieces(Piece(plate), seed=2)).reason


def test_a_dust_particle_does_not_decide_a_half_turn():
    plate = add_marks(BLANK, Mark(make_disc(-25, -11, 0.7), 135))
    assert_half_turn_ignored(teach_plate(plate), plate)


def test_many_small_nicks_do_not_decide_a_half_turn():
    plate = Plate(RECTANGLE, tuple(make_rectangle(x, -30, x + 1.5, -25) for x in range(-32, 33, 8)))
    assert_half_turn_ignored(teach_plate(plate), plate)


def test_fainter_streaks_on_the_taught_piece_do_not_outweigh_a_faint_mark():
    plate = add_marks(BLANK, Mark(make_disc(-26, -8, 8), 155))
    streaks = (Mark(make_rectangle(-14, y, 50, y + 4), 169) for y in range(-16, 24, 8))
    assert_found(teach_plate(add_marks(plate, *streaks)), Piece(plate, angle=3.0))


def test_one_of_many_taught_stains_does_not_decide_a_half_turn():
    plate = add_marks(BLANK, Mark(make_disc(-30, -16, 2.5), 160))
    assert_half_turn_ignored(teach_plate(add_marks(plate, *make_spots(4, 25, 3, 160))), plate)


def test_a_short_scratch_among_many_stains_does_not_break_a_symmetry():
    scratch = Mark(make_rectangle(-34, -19, -27, -17), 100)
    tracker = teach_plate(add_marks(BLANK, *make_spots(12, 15, 2.5, 160), scratch))
    assert tracker.notes[0].startswith("2-fold symmetric")
    assert_found(tracker, Piece(BLANK, angle=0.3))


def test_burrs_do_not_decide_a_half_turn():
    plate = Plate(RECTANGLE, (make_disc(-20, 0, 9), make_disc(20, 0, 9)), burr_count=12)
    assert_found(teach_plate(plate, margin=12), Piece(plate, 104.3, 77.6, -0.6, seed=2))


def test_a_few_faint_marks_do_not_prove_a_mirror_image():
    spots = Mark(make_disc(-25, -11, 4), 160), Mark(make_disc(10, -14, 4), 160)
    plate = add_marks(BLANK, *spots)
    piece = Piece(plate, angle=0.3, is_mirrored=True)
    (estimate,) = teach_plate(plate).find(render_pieces(piece, seed=1))
    assert estimate.center == pytest.approx((piece.x, piece.y), abs=0.3)


def test_stains_that_differ_between_pieces_do_not_rotate_a_round_part():
    def make_washer(seed):
        washer = Plate(make_disc(0, 0, 36), (make_disc(0, 0, 10),))
        return add_marks(washer, *make_spots(seed, 10, 4, 150, (24, 24)))

    image = render_pieces(Piece(make_washer(1), **POSE), seed=1)
    assert teach_plate(make_washer(0)).search(image, 0.2).angle == pytest.approx(0.2, abs=0.01)


def test_the_symmetry_of_a_fine_toothed_gear_is_its_tooth_count():
    angles = np.linspace(0, math.tau, 480, endpoint=False)
    vertices = (48 + 3 * np.cos(40 * angles)) * np.exp(1j * angles)
    gear = Plate(tuple(zip(vertices.real, vertices.imag, strict=True)), (make_disc(0, 0, 12),))
    assert teach_plate(gear).notes[0].startswith("40-fold symmetric")


def test_the_tip_of_a_finger_over_the_outline_is_no_extra_hole():
    plate, finger = replace(BRACKET, gray=130), Mark(make_rectangle(119, 92, 127, 160), 250)
    assert_found(teach_plate(plate), Piece(plate), cover=finger)


def test_the_open_rest_of_a_partly_covered_hole_is_no_missing_hole():
    finger = Mark(make_rectangle(101, 98, 113, 160), 250)
    assert_found(teach_plate(BRACKET, "grained"), Piece(BRACKET), table="grained", cover=finger)


def test_the_far_edge_of_a_touching_neighbor_is_no_end_of_a_longer_arm():
    neighbor = Mark(make_rectangle(139, 84, 180, 110), BRACKET.gray)
    assert_found(get_shared_tracker(BRACKET), Piece(BRACKET), cover=neighbor)


def test_a_stretched_fit_does_not_absorb_a_shorter_arm():
    def make_plate(end):
        return Plate(((-40, -30), (-12, -30), (-12, -14), (end, -14), (end, 30), (-40, 30)))

    estimate = find_rejected(teach_plate(make_plate(40)), Piece(make_plate(35), **POSE))
    assert "px off" in estimate.reason


def test_a_nick_in_an_endless_strip_is_not_required():
    strip, tracker = Plate(make_rectangle(-200, -8, 200, 8)), Tracker()
    nicked = add_marks(strip, Mark(make_disc(10, 8, 2.3), 70))
    tracker.init(render_pieces(Piece(nicked)), (20.5, 60.5, 160, 40))
    estimate, *_ = tracker.find(render_pieces(Piece(strip), seed=1))
    assert estimate.center[1] == pytest.approx(80, abs=0.3)


def test_matches_that_share_half_of_their_holes_are_one_instance():
    def make_plate(count):
        holes = tuple(make_disc(16 * (index - (count - 1) / 2), 0, 5) for index in range(count))
        return Plate(make_rectangle(-120, -90, 120, 90), holes)

    tracker = Tracker()
    tracker.init(render_pieces(Piece(make_plate(4))), (68.5, 66.5, 64, 28))
    assert len(tracker.find(render_pieces(Piece(make_plate(6)), seed=1))) == 1


def test_the_score_of_a_large_part_tolerates_a_shift_in_proportion_to_its_size():
    tracker, size = Tracker(), (400, 320)
    piece = Piece(BRACKET, 200, 160, scale_xy=(4, 4))
    tracker.init(render_pieces(piece, size=size), piece.compute_box())
    holes = tuple(tuple((x + 0.6, y + 0.6) for x, y in hole) for hole in HOLES)
    image = render_pieces(piece._replace(plate=make_bracket(holes, 40.6)), size=size, seed=1)
    assert tracker.update(image).score > 0.95


@pytest.mark.usefixtures("unshared_verifiers")
def test_a_large_frame_is_not_copied_at_every_update():
    tracker, piece = Tracker(), Piece(BRACKET)
    image = np.pad(render_pieces(piece), ((0, 1840), (0, 1800)), "edge")
    tracker.init(image, piece.compute_box(), 0.0)
    for stamp in 0.01, 0.02:
        tracker.update(image, stamp)
    tracemalloc.start()
    try:
        estimate, peak_bytes = tracker.update(image, 0.03), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_pose(estimate, piece)
    assert peak_bytes < image.nbytes / 2
