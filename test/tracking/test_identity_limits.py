"""Scenes on either side of the verifier's thresholds."""

import math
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
from pixtrack_ros.sim.rig import Layout, Placement, Rig


def add_marks(plate, *marks):
    return replace(plate, marks=(*plate.marks, *marks))


def test_a_small_part_has_a_tolerance_of_about_a_pixel():
    def make_plate(radius):
        return Plate(((-13, -10), (5, -10), (13, 10), (-13, 10)), (make_disc(-3, 0, radius),))

    assert_found(get_shared_tracker(make_plate(4), margin=3), Piece(make_plate(4.9), **POSE))


@pytest.mark.parametrize(("radius", "gray"), [(5, 165), (1.6, 40)], ids=["stain", "dust"])
def test_a_spot_on_the_taught_piece_is_not_required(radius, gray):
    tracker = teach_plate(add_marks(BRACKET, Mark(make_disc(27, 17, radius), gray)))
    assert_found(tracker, Piece(BRACKET, **POSE))


def test_a_hole_that_is_nearly_filled_with_a_faint_plug_is_missing():
    plate = add_marks(make_bracket(HOLES[:2]), Mark(HOLES[2], 175))
    assert "missing" in find_rejected(get_shared_tracker(BRACKET), Piece(plate, **POSE)).reason


def test_an_open_scratch_is_no_extra_hole():
    plate = add_marks(BRACKET, Mark(make_rectangle(22, 0, 28, 35), 20))
    assert_found(get_shared_tracker(BRACKET), Piece(plate, **POSE), 0.6)


def test_a_cover_over_a_hole_and_the_outline_is_accepted_when_acquiring():
    cover = Mark(make_rectangle(97, 87, 119, 130), 130)
    assert_found(get_shared_tracker(BRACKET), Piece(BRACKET), cover=cover)


def test_glare_over_a_hole_is_tolerated_while_tracking():
    tracker, piece = teach_plate(BRACKET), Piece(BRACKET)
    assert_pose(tracker.update(render_pieces(piece, seed=1)), piece)
    assert_pose(
        tracker.update(render_pieces(piece, cover=Mark(make_disc(108, 97, 11), 250))), piece
    )


def test_a_strip_without_one_end_has_no_position_along_itself():
    tracker = get_shared_tracker(Plate(make_rectangle(-60, -8, 60, 8)))
    piece = Piece(Plate(make_rectangle(-200, -8, 200, 8)))
    assert "position along one axis" in find_rejected(tracker, piece).reason


def test_a_hole_that_moves_gradually_while_tracking_is_no_longer_counted():
    tracker = teach_plate(BRACKET)
    for index in range(1, 51):
        plate = make_bracket((*HOLES[:2], make_disc(8 + index / 10, 17, 5)))
        estimate = tracker.update(render_pieces(Piece(plate), seed=index))
    assert estimate.coverage < 0.97


def test_inverted_shading_within_the_same_outline_is_rejected():
    def make_plate(gray, stripe_gray):
        stripes = (Mark(make_rectangle(x, -40, x + 9, 40), stripe_gray) for x in (-20, 8))
        return Plate(RECTANGLE, marks=tuple(stripes), gray=gray)

    estimate = find_rejected(teach_plate(make_plate(200, 160)), Piece(make_plate(160, 200), **POSE))
    assert "middle of the box" in estimate.reason


def test_a_label_in_a_tight_box_is_not_matched_by_its_frame_alone():
    frame = tuple(Mark(make_rectangle(x, -60, x + 3, 60), 0) for x in (-39, 36))
    frame += tuple(Mark(make_rectangle(-60, y, 60, y + 3), 0) for y in (-39, 36))
    blank = Plate(make_rectangle(-110, -90, 110, 90), marks=frame)
    label = add_marks(blank, Mark(((-20, -20), (20, -10), (-5, 20)), 110))
    tracker = Tracker()
    tracker.init(render_pieces(Piece(label)), (56.5, 36.5, 88, 88))
    assert_found(tracker, Piece(label, **POSE))
    assert "another part" in find_rejected(tracker, Piece(blank, **POSE)).reason


def test_a_faint_mark_decides_a_half_turn_but_is_not_required():
    plate = Plate(RECTANGLE, marks=(Mark(make_disc(-25, -11, 6), 160),))
    tracker = teach_plate(plate)
    assert any("2-fold symmetric" in note for note in tracker.notes)
    assert_found(tracker, Piece(plate, angle=3.0))
    assert_found(tracker, Piece(Plate(RECTANGLE), angle=0.3))


@pytest.mark.parametrize("table", ["plain", "grained"])
def test_a_symmetric_part_takes_the_nearest_angle_at_any_pose(table):
    plate = Plate(RECTANGLE, (make_disc(-20, 0, 9), make_disc(20, 0, 9)))
    tracker = teach_plate(plate, table, margin=12)
    for index in range(6):
        piece = Piece(plate, 92 + 3.3 * index, 85 - 2.1 * index, math.radians(30 * index - 75))
        assert_found(tracker, piece, table=table)


def test_the_grained_table_in_a_loose_box_is_not_taught():
    plate = replace(BRACKET, gray=120)
    tracker = teach_plate(plate, "grained", margin=16)
    assert assert_found(tracker, Piece(plate, **POSE)).coverage > 0.98


def test_the_grained_table_in_a_large_hole_is_not_taught():
    plate = Plate(((-45, -35), (25, -35), (45, 35), (-45, 35)), (make_disc(-8, 0, 26),), gray=120)
    assert assert_found(teach_plate(plate, "grained"), Piece(plate, **POSE)).coverage > 0.98


def test_overlapping_matches_of_one_row_of_holes_are_one_instance():
    def make_plate(count):
        holes = tuple(make_disc(22 * (index - (count - 1) / 2), 0, 6) for index in range(count))
        return Plate(make_rectangle(-120, -90, 120, 90), holes)

    tracker = Tracker()
    tracker.init(render_pieces(Piece(make_plate(4))), (56.5, 66.5, 88, 28))
    assert len(tracker.find(render_pieces(Piece(make_plate(6))))) == 1


def test_a_missing_hole_is_rejected_although_a_stripe_touches_it():
    stripe = Mark(make_rectangle(-50, 13, 50, 21), 145)
    tracker = teach_plate(add_marks(BRACKET, stripe))
    piece = Piece(add_marks(make_bracket(HOLES[:2]), stripe), **POSE)
    assert "another part" in find_rejected(tracker, piece).reason


@pytest.mark.parametrize("vertex_count", [6, 7])
def test_a_burr_in_a_hole_is_accepted(vertex_count):
    hole = (*HOLES[2][vertex_count:-vertex_count], (10, 17))
    assert_found(get_shared_tracker(BRACKET), Piece(make_bracket((*HOLES[:2], hole)), **POSE))


def test_edges_that_the_grain_shifts_do_not_break_a_symmetry():
    plate = Plate(RECTANGLE, (make_disc(-20, 0, 9), make_disc(20, 0, 9)), gray=100)
    tracker = teach_plate(plate, "grained", margin=12)
    for piece in Piece(plate, 96, 82, -1.1), Piece(plate, 102.9, 78.7, 0.4):
        assert_found(tracker, piece, table="grained")


def test_edges_that_a_perforation_shifts_do_not_hide_the_angle():
    plate = Plate(((-40, -26), (28, -26), (40, -14), (40, 26), (-40, 26)), gray=100)
    tracker = teach_plate(plate, "perforated", margin=14)
    assert_found(tracker, Piece(plate, 96, 82, -1.1), table="perforated")


def test_a_twin_that_left_long_ago_does_not_block_a_new_match():
    tracker, piece, size = Tracker(), Piece(BRACKET, 55, 45), (260, 160)
    tracker.init(render_pieces(piece, size=size), piece.compute_box(), 0.0)
    assert_pose(
        tracker.update(render_pieces(piece, Piece(BRACKET, 205, 45), size=size), 0.1), piece
    )
    moved = Piece(BRACKET, 140, 115)
    image = render_pieces(moved, size=size)
    assert "look-alike that has moved" in tracker.update(image, 0.3).reason
    image = render_pieces(size=size)
    assert {str(tracker.update(image, stamp).state) for stamp in (1.5, 2.5, 3.5)} == {"lost"}
    moved = Piece(BRACKET, 50, 120)
    assert_pose(tracker.update(render_pieces(moved, size=size), 4.0), moved)


def add_glare(image, center, height):
    rows, columns = np.indices(image.shape)
    glare = height * np.exp(-((columns - center[0]) ** 2 + (rows - center[1]) ** 2) / 300)
    return np.clip(image + glare, 0, 255).astype(np.uint8)


def test_a_hole_that_glare_saturates_is_not_missing():
    plate = Plate(RECTANGLE, (make_disc(-5, 2, 5), make_disc(27, -14, 5)))
    image = add_glare(render_pieces(Piece(plate), seed=1), (95, 82), 230)
    assert_pose(get_shared_tracker(plate).search(image), Piece(plate))


def test_an_overexposed_piece_must_have_its_holes():
    piece = Piece(make_bracket(HOLES[:2]), **POSE)
    assert "missing" in find_rejected(get_shared_tracker(BRACKET), piece, contrast=1.8).reason


def test_the_edge_of_a_shadow_may_cross_a_hole():
    plate = Plate(RECTANGLE, (make_disc(-5, 2, 3), make_disc(27, -14, 5)))
    shadow = Mark(make_rectangle(0, 0, 93, 160), 70)
    assert_found(get_shared_tracker(plate), Piece(plate), shadow=shadow)


def test_the_angle_is_unmeasured_until_a_weak_mark_is_sharp():
    plate = Plate(RECTANGLE, marks=(Mark(make_disc(25, 12, 6), 165),))
    tracker, piece = Tracker(), Piece(plate, angle=3.0)
    tracker.resume(teach_plate(plate).target)
    blurred = tracker.update(render_pieces(piece, defocus_sigma=2.5))
    assert blurred.refined and not blurred.has_angle
    assert_pose(tracker.update(render_pieces(piece, seed=1)), piece)


@pytest.mark.parametrize("half_width", [42, 44, 48])
def test_a_nearly_square_rectangle_is_not_stretched_to_another_angle(half_width):
    plate = Plate(make_rectangle(-half_width, -40, half_width, 40))
    tracker = teach_plate(plate)
    assert_found(tracker, Piece(plate, angle=1.3))
    assert tracker.notes[0].startswith("2-fold") and tracker.rotation_group.order == 2


def test_a_leaning_camera_does_not_break_a_symmetry():
    rig, placement, tracker = Rig("flange", "plain"), Placement(320, 240), Tracker()
    tracker.init(rig.render(Layout(placement, camera_tilt=0.15)), rig.make_box(placement))
    assert tracker.rotation_group.order == 4
