"""Which parts a target from one image accepts, and what it says of the others."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plate_helpers import (
    BRACKET,
    HOLES,
    POSE,
    RECTANGLE,
    assert_found,
    assert_pose,
    compute_reason_error,
    find_rejected,
    get_shared_tracker,
    make_bracket,
    teach_plate,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.plates import Mark, Piece, Plate, make_disc, make_rectangle, render_pieces
from pixtrack_ros.tracking.reject_reason import RejectReason

MISSING_HOLE = make_bracket(HOLES[:2])
MOVED_HOLE = make_bracket((*HOLES[:2], make_disc(11, 17, 5)))
ENLARGED_HOLE = make_bracket((*HOLES[:2], make_disc(8, 17, 8)))
ARM_COVER = Mark(make_rectangle(98, 70, 170, 130), 120)
CLIPPED = Plate(((-40, -26), (28, -26), (40, -14), (40, 26), (-40, 26)))
CHIP = Plate(RECTANGLE, marks=(Mark(make_disc(-28, -14, 4)),))


def test_a_good_piece_has_full_coverage():
    assert assert_found(get_shared_tracker(BRACKET), Piece(BRACKET, **POSE)).coverage > 0.99


def test_a_missing_hole_is_rejected_and_located():
    piece = Piece(MISSING_HOLE, **POSE)
    estimate = find_rejected(get_shared_tracker(BRACKET), piece)
    assert "which is missing" in estimate.reason
    assert compute_reason_error(estimate, piece, (8, 17)) < 2
    assert 0.85 < estimate.coverage < 0.97


@pytest.mark.parametrize("plate", [MOVED_HOLE, ENLARGED_HOLE])
def test_a_moved_or_enlarged_hole_is_rejected_with_its_shift(plate):
    piece = Piece(plate, **POSE)
    estimate = find_rejected(get_shared_tracker(BRACKET), piece)
    assert compute_reason_error(estimate, piece, (8, 17)) < 6
    assert float(re.search(r"([\d.]+) px off", estimate.reason)[1]) == pytest.approx(3, abs=0.4)
    assert "shape_tolerance" in estimate.reason


@pytest.mark.parametrize("plate", [MOVED_HOLE, ENLARGED_HOLE])
def test_a_larger_shape_tolerance_accepts_a_shifted_edge(plate):
    assert_found(get_shared_tracker(BRACKET, shape_tolerance=0.07), Piece(plate, **POSE), 1.0)


def test_an_extra_hole_is_rejected_with_its_position_and_size():
    piece = Piece(make_bracket((*HOLES, make_disc(27, 17, 4))), **POSE)
    estimate = find_rejected(get_shared_tracker(BRACKET), piece)
    assert re.search("feature of [789] px at .* not taught", estimate.reason)
    assert compute_reason_error(estimate, piece, (27, 17)) < 2


@pytest.mark.parametrize(("radius", "gray"), [(5, 140), (1.6, 40)], ids=["stain", "dust"])
def test_a_faint_or_small_spot_is_no_extra_hole(radius, gray):
    plate = replace(BRACKET, marks=(Mark(make_disc(27, 17, radius), gray),))
    assert_found(get_shared_tracker(BRACKET), Piece(plate, **POSE))


@pytest.mark.parametrize("arm_end", [32, 48])
def test_a_wide_arm_that_is_shorter_or_longer_is_rejected(arm_end):
    def make_plate(end):
        return Plate(((-40, -30), (-12, -30), (-12, -14), (end, -14), (end, 30), (-40, 30)), HOLES)

    piece = Piece(make_plate(arm_end), **POSE)
    assert "another part" in find_rejected(get_shared_tracker(make_plate(40)), piece).reason


@pytest.mark.parametrize("arm_end", [30, 48, 56])
def test_a_narrow_arm_of_another_length_is_rejected_and_the_reason_gives_the_change(arm_end):
    piece = Piece(make_bracket(HOLES, arm_end), **POSE)
    reason = find_rejected(get_shared_tracker(BRACKET), piece).reason
    shift_px = float(reason.split(" px off")[0].split()[-1])
    assert shift_px == pytest.approx(abs(arm_end - 40), abs=1)


def test_shape_tolerance_accepts_a_hole_that_has_moved_by_its_radius():
    piece = Piece(make_bracket((*HOLES[:2], make_disc(13, 17, 5))), **POSE)
    assert "5.0 px off" in find_rejected(get_shared_tracker(BRACKET), piece).reason
    assert_found(get_shared_tracker(BRACKET, shape_tolerance=0.1), piece)


def test_a_mirror_image_is_rejected():
    tracker, piece = get_shared_tracker(CLIPPED), Piece(CLIPPED, **POSE)
    assert "mirror image" in find_rejected(tracker, piece._replace(is_mirrored=True)).reason
    assert_found(tracker, piece)


def test_a_mirror_symmetric_part_is_accepted_face_down():
    plate = Plate(RECTANGLE, (make_disc(0, -12, 6),))
    assert_found(get_shared_tracker(plate), Piece(plate, **POSE, is_mirrored=True))


def test_a_stretch_by_a_third_is_rejected():
    tracker = get_shared_tracker(BRACKET)
    assert not tracker.find(render_pieces(Piece(BRACKET, **POSE, scale_xy=(1.155, 0.866))))
    assert_found(tracker, Piece(BRACKET, **POSE, scale_xy=(1.0, 0.92)))


def test_a_lower_min_coverage_accepts_a_covered_part():
    piece = Piece(BRACKET)
    estimate = find_rejected(get_shared_tracker(BRACKET), piece, cover=ARM_COVER)
    assert "under min_coverage" in estimate.reason
    assert f"shows {math.floor(100 * estimate.coverage)}%" in estimate.reason
    assert_found(get_shared_tracker(BRACKET, min_coverage=0.4), piece, cover=ARM_COVER)


def test_a_cover_is_tolerated_while_tracking_but_not_when_acquiring():
    tracker, piece = teach_plate(BRACKET), Piece(BRACKET)
    image = render_pieces(piece, cover=ARM_COVER, seed=1)
    assert_pose(tracker.update(image), piece)
    tracker.resume(tracker.target)
    assert tracker.update(image).state == "lost"


@pytest.mark.parametrize("plate", [MISSING_HOLE, MOVED_HOLE])
def test_a_swap_while_tracking_ends_the_track(plate):
    tracker = teach_plate(BRACKET)
    assert_pose(tracker.update(render_pieces(Piece(BRACKET), seed=1)), Piece(BRACKET))
    for seed in 2, 3:
        estimate = tracker.update(render_pieces(Piece(plate), seed=seed))
        assert estimate.state != "tracking"
        assert compute_reason_error(estimate, Piece(plate), (8, 17)) < 6


@pytest.mark.parametrize("angle", [0.3, 0.3 - math.pi])
def test_a_small_chamfer_decides_a_half_turn(angle):
    plate = Plate(((-40, -26), (34, -26), (40, -20), (40, 26), (-40, 26)))
    assert_found(get_shared_tracker(plate), Piece(plate, angle=angle))


def test_a_pin_1_dot_decides_a_half_turn_and_is_required():
    tracker = get_shared_tracker(CHIP)
    assert any("nearly symmetric" in note for note in tracker.notes)
    assert_found(tracker, Piece(CHIP, angle=3.0))
    assert "missing" in find_rejected(tracker, Piece(Plate(RECTANGLE), **POSE)).reason


def test_a_plate_with_text_and_a_mid_gray_chamfer_accepts_itself_at_rest():
    plate = replace(BRACKET, holes=HOLES[:2], chamfer_width=2.5, serial_origin=(-5, 22))
    tracker = teach_plate(plate)
    for seed in range(1, 6):
        assert_pose(tracker.update(render_pieces(Piece(plate), seed=seed)), Piece(plate), 0.1)
    assert_found(tracker, Piece(plate, **POSE))


def test_a_faint_part_on_a_perforated_table_is_found_and_the_empty_table_is_not():
    plate = replace(CLIPPED, gray=95)
    tracker = teach_plate(plate, "perforated", margin=14)
    assert tracker.find(render_pieces(table="perforated", seed=1)) == []
    (estimate,) = tracker.find(render_pieces(Piece(plate, **POSE), table="perforated", seed=1))
    assert estimate.center == pytest.approx((POSE["x"], POSE["y"]), abs=0.6)


def test_a_long_edge_does_not_match_along_itself():
    strip = Plate(make_rectangle(-60, -8, 60, 8))
    tracker = get_shared_tracker(strip)
    assert tracker.find(render_pieces(Piece(Plate(make_rectangle(-200, -8, 200, 8))))) == []
    assert_found(tracker, Piece(strip, **POSE))


@pytest.mark.parametrize(
    "blur", [{"defocus_sigma": 2.0}, {"defocus_sigma": 3.0}, {"motion": (9, 0)}, {"motion": (6, 8)}]
)
def test_a_blurred_part_is_measured_within_its_covariance(blur):
    piece = Piece(BRACKET, **POSE)
    estimate = assert_found(get_shared_tracker(BRACKET), piece, **blur)
    error, covariance = np.subtract(estimate.center, piece[1:3]), estimate.covariance[:2, :2]
    assert error @ np.linalg.solve(covariance, error) < 9.21  # The 99% ellipse.
    assert covariance.trace() < 0.5**2


def test_a_shadow_does_not_move_a_part_at_rest():
    tracker, piece = teach_plate(BRACKET, "grained"), Piece(BRACKET)
    for right in range(50, 170, 15):
        shadow = Mark(((0, 0), (right + 20, 0), (right - 20, 160), (0, 160)), 120)
        assert_pose(tracker.update(render_pieces(piece, table="grained", shadow=shadow)), piece)


def test_a_dim_target_is_tracked():
    tracker, options = Tracker(), {"contrast": 8 / 120, "noise_sigma": 3.0}
    tracker.init(render_pieces(Piece(BRACKET), **options), Piece(BRACKET).compute_box())
    for index in range(1, 9):
        piece = Piece(BRACKET, 100 + 1.3 * index, 80 - 0.7 * index)
        assert_pose(tracker.update(render_pieces(piece, seed=index, **options)), piece, 0.7)


def test_a_black_and_white_drawing_finds_a_faint_mark():
    tracker, piece = Tracker(), Piece(BRACKET)
    drawing = np.where(render_pieces(piece, noise_sigma=0) > 130, 255, 0).astype(np.uint8)
    tracker.init(drawing, piece.compute_box())
    assert_found(tracker, Piece(BRACKET, **POSE), 0.7, contrast=0.1)


def test_a_part_at_rest_is_not_replaced_by_a_twin_beside_it():
    tracker, piece, twin = Tracker(), Piece(BRACKET, 60, 80), Piece(BRACKET, 153, 80)
    tracker.init(render_pieces(piece), piece.compute_box())
    cover = Mark(make_rectangle(58, 60, 110, 130), 120)  # The hand that lays the twin down.
    for seed in 1, 2:
        estimate = tracker.update(render_pieces(piece, twin, cover=cover, seed=seed))
        assert estimate.state != "tracking" or math.dist(estimate.center, (60, 80)) < 1
    for seed in 3, 4:
        assert_pose(tracker.update(render_pieces(piece, twin, seed=seed)), piece)


def test_only_equal_scores_are_reported_as_ambiguous():
    tracker, pieces = get_shared_tracker(BRACKET), (Piece(BRACKET, 55), Piece(BRACKET, 148))
    assert tracker.search(render_pieces(*pieces)).reason == RejectReason.AMBIGUOUS.value
    scratches = tuple(Mark(make_rectangle(-40, y, 40, y + 2), 110) for y in range(-26, 30, 7))
    scratched = pieces[1]._replace(plate=replace(BRACKET, marks=scratches))
    image = render_pieces(pieces[0], scratched)
    best, second = tracker.find(image)
    assert best.score - second.score > 0.1
    assert tracker.search(image).reason == RejectReason.SEVERAL.value


@settings(max_examples=8)
@given(st.integers(0, 2**16), st.sampled_from(["plain", "grained"]), st.sampled_from([0.0, 2.5]))
def test_every_random_plate_accepts_its_own_piece(seed, table, chamfer_width):
    rng = np.random.default_rng(seed)
    angles = (np.arange(7) + rng.uniform(-0.3, 0.3, 7)) * math.tau / 7
    vertices = rng.uniform(30, 48, 7) * np.exp(1j * angles)
    holes = tuple(make_disc(x, rng.uniform(-12, -6), rng.uniform(3, 5)) for x in (-9, 9))
    outline = tuple(zip(vertices.real, vertices.imag, strict=True))
    plate = Plate(
        outline, holes, chamfer_width=chamfer_width, serial_origin=(-15, 13), stain_count=2
    )
    piece = Piece(plate, *rng.uniform((90, 70, -3), (110, 90, 3)))
    assert_found(teach_plate(plate, table), piece, table=table)
