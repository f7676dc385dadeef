"""Which edges in the taught box belong to the target, and how much each of them counts."""

from dataclasses import replace

import pytest
from plate_helpers import POSE, assert_found, find_rejected, teach_plate

from pixtrack_ros import Tracker
from pixtrack_ros.sim.plates import Mark, Piece, Plate, make_disc, make_rectangle, render_pieces

BOARD = Plate(make_rectangle(-130, -120, 130, 120))  # It fills the image.
BOX = 56.5, 44.5, 88, 72


def add_rectangles(plate, *rectangles, gray=40):
    """Each of `rectangles` is (left, top, right, bottom)."""
    marks = tuple(Mark(make_rectangle(*bounds), gray) for bounds in rectangles)
    return replace(plate, marks=(*plate.marks, *marks))


def teach_board(board):
    tracker = Tracker()
    tracker.init(render_pieces(Piece(board)), BOX)
    return tracker


@pytest.mark.parametrize(
    ("body", "trace", "trace_gray"),
    [
        pytest.param((-18, -18, 18, 18), (-120, -20, -25, -12), 250, id="short"),
        pytest.param((-40, -3, 40, 3), (-120, -6, 0, 6), 250, id="thin"),
        pytest.param((-10, -30, 38, 10), (-120, -20, -25, -12), 20, id="off-center"),
    ],
)
def test_an_outline_that_does_not_fill_the_box_keeps_the_trace_that_fixes_the_angle(
    body, trace, trace_gray
):
    board = add_rectangles(add_rectangles(BOARD, trace, gray=trace_gray), body, gray=20)
    assert_found(teach_board(board), Piece(board, angle=3.0))


def test_a_mounted_part_that_fills_the_box_keeps_the_pad_that_fixes_its_angle():
    traces = add_rectangles(BOARD, (-120, -60, 120, -52), (-120, 48, 120, 54), gray=20)
    board = add_rectangles(traces, (-38, -33, 38, 33), (-120, -25, -43, 25), gray=110)
    assert_found(teach_board(board), Piece(board, angle=3.0))


def test_a_faint_part_with_a_highlight_is_separated_from_a_grained_table():
    outline = (-40, -26), (28, -26), (40, -14), (40, 26), (-40, 26)
    plate = Plate(outline, marks=(Mark(make_disc(-15, 0, 3), 255),), gray=130, chamfer_width=3)
    tracker = teach_plate(plate, "grained", margin=16)
    (estimate,) = tracker.find(render_pieces(Piece(plate, **POSE), seed=1))
    assert estimate.coverage > 0.93


def test_traces_in_the_margin_do_not_match_without_the_part_between_them():
    traces = add_rectangles(BOARD, (-120, -24, 120, -20), (-34, -120, -31, 120))
    board = add_rectangles(traces, (-36, -8, 36, 8), gray=110)
    tracker = teach_board(board)
    assert_found(tracker, Piece(board, **POSE))
    assert "middle of the box" in find_rejected(tracker, Piece(traces, **POSE)).reason


def test_an_edge_along_the_border_of_the_box_has_a_low_weight():
    traces = (-200, -3, 200, 3), (-16, -100, -10, 100), (-10, -20, 20, -14)
    tracker = teach_board(add_rectangles(BOARD, *traces, (-120, 33, 120, 36)))
    assert assert_found(tracker, Piece(add_rectangles(BOARD, *traces), angle=0.3)).coverage > 0.77
