import math

import numpy as np
import pytest

from pixtrack_ros.sim.plates import (
    PLATE_GRAY,
    TABLE_GRAY,
    Piece,
    Plate,
    make_disc,
    make_rectangle,
    render_pieces,
)


@pytest.mark.parametrize("blur", [{}, {"defocus_sigma": 2.0}, {"motion": (7, -4)}])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_disc_is_rendered_at_its_true_position(blur, is_mirrored):
    piece = Piece(Plate(make_disc(20, 0, 15)), 90.3, 70.6, math.pi / 2, is_mirrored=is_mirrored)
    weights = render_pieces(piece, noise_sigma=0, **blur).astype(float) - TABLE_GRAY
    y, x = (np.average(axis, weights=weights) for axis in np.indices(weights.shape))
    assert (x, y) == pytest.approx((90.3, 50.6 if is_mirrored else 90.6), abs=0.05)
    assert weights.sum() / (PLATE_GRAY - TABLE_GRAY) == pytest.approx(math.pi * 15**2, rel=0.03)


def test_the_seeds_determine_the_piece_and_the_noise():
    plate = Plate(make_rectangle(-40, -26, 40, 26), serial_origin=(-15, 5), stain_count=2)
    image = render_pieces(Piece(plate), table="grained")
    assert np.array_equal(image, render_pieces(Piece(plate), table="grained"))
    assert not np.array_equal(image, render_pieces(Piece(plate, seed=1), table="grained"))
    assert not np.array_equal(image, render_pieces(Piece(plate), table="grained", seed=1))
