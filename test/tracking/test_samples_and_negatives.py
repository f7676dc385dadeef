"""What a target learns from `add_sample` and `add_negative`."""

from dataclasses import replace

import pytest
from plate_helpers import (
    BRACKET,
    HOLES,
    POSE,
    RECTANGLE,
    assert_found,
    assert_pose,
    compute_reason_error,
    find_rejected,
    make_bracket,
    teach_plate,
)

from pixtrack_ros.errors import TargetError
from pixtrack_ros.sim.plates import Mark, Piece, Plate, make_disc, render_pieces

TAG = Plate(
    RECTANGLE,
    (make_disc(-28, -13, 5), make_disc(8, -13, 5)),
    serial_origin=(-8, 16),
    stain_count=2,
    burr_count=2,
)
LOOK_ALIKE = make_bracket((*HOLES[:2], make_disc(9.5, 17, 5)))


@pytest.fixture(scope="module")
def tag_tracker():
    tracker = teach_plate(TAG)
    for index, seed in enumerate(range(1, 5), 1):
        piece = Piece(TAG, 95 + 2.3 * index, 82, 0.4 * index, seed=seed)
        assert_pose(tracker.add_sample(render_pieces(piece, seed=seed)), piece)
    return tracker


def test_samples_drop_serial_numbers_stains_and_burrs(tag_tracker):
    single_tracker, pieces = teach_plate(TAG), [Piece(TAG, **POSE, seed=i) for i in range(24, 32)]
    assert not all(single_tracker.find(render_pieces(piece)) for piece in pieces)
    for piece in pieces:
        assert assert_found(tag_tracker, piece).coverage > 0.97


def test_samples_keep_the_holes(tag_tracker):
    piece = Piece(replace(TAG, holes=TAG.holes[:1]), **POSE, seed=5)
    assert compute_reason_error(find_rejected(tag_tracker, piece), piece, (8, -13)) < 2


def test_a_sample_moves_neither_the_center_nor_the_track():
    tracker, piece = teach_plate(TAG), Piece(TAG, 102, 81)
    image = render_pieces(piece, seed=1)
    before = tracker.update(image)
    tracker.add_sample(render_pieces(Piece(TAG, 70, 60, 0.3, seed=1)))
    after = tracker.update(image)
    assert_pose(after, piece)
    assert after.center == pytest.approx(before.center, abs=0.03)
    assert after.angle == pytest.approx(before.angle, abs=0.001)


@pytest.mark.parametrize("holes", [HOLES[:2], (*HOLES, make_disc(27, 17, 4))])
def test_a_sample_makes_a_hole_optional(holes):
    tracker, variant = teach_plate(BRACKET), make_bracket(holes)
    assert "add_sample" in find_rejected(tracker, Piece(variant, **POSE)).reason
    tracker.add_sample(render_pieces(Piece(variant, angle=-1.0)))
    assert_found(tracker, Piece(variant, **POSE))
    assert_found(tracker, Piece(BRACKET, **POSE))


@pytest.mark.parametrize(
    "plate", [LOOK_ALIKE, replace(BRACKET, marks=(Mark(make_disc(27, 17, 5), 140),))]
)
def test_a_negative_rejects_a_look_alike_that_the_defaults_accept(plate):
    tracker, piece = teach_plate(BRACKET), Piece(plate, **POSE)
    assert_found(tracker, piece, 0.6)
    assert tracker.add_negative(render_pieces(Piece(plate, angle=-1.0))) == 1
    assert "add_negative" in find_rejected(tracker, piece).reason
    assert_found(tracker, Piece(BRACKET, **POSE))


def test_conflicting_examples_change_nothing():
    tracker, variant = teach_plate(BRACKET), make_bracket(HOLES[:2])
    tracker.add_negative(render_pieces(Piece(variant, angle=-1.0)))
    with pytest.raises(TargetError, match="cannot be a negative"):
        tracker.add_negative(render_pieces(Piece(BRACKET, **POSE), seed=1))
    with pytest.raises(TargetError, match="cannot be a sample"):
        tracker.add_sample(render_pieces(Piece(variant, **POSE), seed=1))
    assert (len(tracker.target.samples), len(tracker.target.negatives)) == (0, 1)
    assert_found(tracker, Piece(BRACKET, **POSE))
    assert "add_negative" in find_rejected(tracker, Piece(variant, **POSE)).reason


def test_an_empty_table_is_neither_a_sample_nor_a_negative():
    tracker = teach_plate(BRACKET)
    assert tracker.add_negative(render_pieces()) == 0
    with pytest.raises(TargetError, match="no piece"):
        tracker.add_sample(render_pieces())
    assert (tracker.target.samples, tracker.target.negatives) == ((), ())


def test_a_burr_on_one_sample_leaves_the_hole_required():
    tracker = teach_plate(BRACKET)
    burred = make_bracket((*HOLES[:2], (*HOLES[2][5:-5], (9, 17))))
    for plate, angle in (burred, 0.3), (BRACKET, -1.0), (BRACKET, 2.0):
        tracker.add_sample(render_pieces(Piece(plate, angle=angle)))
    assert "missing" in find_rejected(tracker, Piece(make_bracket(HOLES[:2]), **POSE)).reason


def test_a_negative_tightens_the_test_of_every_hole():
    tracker = teach_plate(BRACKET)
    piece = Piece(make_bracket((make_disc(-24.2, -16, 5), *HOLES[1:])), **POSE)
    assert_found(tracker, piece)
    tracker.add_negative(render_pieces(Piece(make_bracket(HOLES[:2]))))
    assert "px off" in find_rejected(tracker, piece).reason


def test_a_stroke_that_all_samples_share_by_chance_is_dropped_with_its_neighbors():
    tracker = teach_plate(TAG)
    for index, seed in enumerate((5, 6, 7, 8), 1):
        piece = Piece(TAG, 95 + 2.3 * index, 82, 0.4 * index, seed=seed)
        tracker.add_sample(render_pieces(piece, seed=seed))
    assert_found(tracker, Piece(TAG, **POSE, seed=30))
    assert_found(tracker, Piece(TAG, **POSE, seed=34))
