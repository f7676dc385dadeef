import functools
import math
import re

from pixtrack_ros import Tracker
from pixtrack_ros.sim.plates import Piece, Plate, make_disc, make_rectangle, render_pieces

POSE = {"x": 104.3, "y": 77.6, "angle": 0.5}
HOLES = make_disc(-26, -16, 5), make_disc(-26, 17, 5), make_disc(8, 17, 5)
RECTANGLE = make_rectangle(-40, -26, 40, 26)


def make_bracket(holes=HOLES, arm_end=40):
    """An L, which has no symmetry."""
    return Plate(((-40, -30), (-12, -30), (-12, 4), (arm_end, 4), (arm_end, 30), (-40, 30)), holes)


BRACKET = make_bracket()


def teach_plate(plate, table="plain", margin=6, **settings):
    tracker, piece = Tracker(**settings), Piece(plate)
    tracker.init(render_pieces(piece, table=table), piece.compute_box(margin))
    return tracker


get_shared_tracker = functools.cache(teach_plate)
"""For tests that call only `find` and `search`, which change nothing."""


def assert_pose(estimate, piece, tolerance_px=0.3):
    assert estimate.state == "tracking", estimate.reason
    assert math.dist(estimate.center, (piece.x, piece.y)) < tolerance_px
    assert estimate.has_angle
    assert abs(math.remainder(estimate.angle - piece.angle, math.tau)) < tolerance_px / 20


def assert_found(tracker, piece, tolerance_px=0.3, **options):
    estimates = tracker.find(render_pieces(piece, seed=1, **options), with_rejected=True)
    assert estimates
    assert_pose(estimates[0], piece, tolerance_px)
    assert all(other.state == "lost" for other in estimates[1:])
    return estimates[0]


def find_rejected(tracker, piece, **options):
    """Assert that nothing is accepted, and return the best near miss."""
    estimates = tracker.find(render_pieces(piece, seed=1, **options), with_rejected=True)
    assert {str(estimate.state) for estimate in estimates} == {"lost"}
    return estimates[0]


def compute_reason_error(estimate, piece, offset):
    """Return the distance from the position in the reason to `offset` on the piece."""
    position = re.search(r"\((\d+), (\d+)\)", estimate.reason).groups()
    return math.dist(map(int, position), piece.project_points([offset])[0])
