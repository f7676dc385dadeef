"""Reading a DXF file, and finding it in an image."""

import math

import numpy as np
import pytest
from inspection_helpers import (
    PIXEL_SIZE,
    SCALE,
    get_errors,
    inspect_images,
    make_teach_arguments,
    render_image,
    teach_drawing,
)
from offline_helpers import get_cli_error

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.inspection.dxf import read_sheet
from pixtrack_ros.inspection.loops import find_candidates
from pixtrack_ros.inspection.nominal import NominalContour
from pixtrack_ros.sim.backlit import HOLES, OUTLINE, make_disc, make_document
from pixtrack_ros.vision.target_file import load_target

ezdxf = pytest.importorskip("ezdxf")


def make_exploded(version="R12", seed=0):
    """Lines and arcs in random order and direction, one of them twice, and then the holes."""
    document, original = ezdxf.new(version, units=0), make_document().modelspace()
    segments = list(original.query("LWPOLYLINE")[0].virtual_entities())
    space, rng = document.modelspace(), np.random.default_rng(seed)
    for index in [*rng.permutation(len(segments)), 1]:
        values = segments[index].dxf
        if segments[index].dxftype() == "LINE":
            space.add_line(*[values.start, values.end][:: rng.choice([1, -1])])
        else:
            space.add_arc(values.center, values.radius, values.start_angle, values.end_angle)
    for circle in original.query("CIRCLE"):
        space.add_circle(circle.dxf.center, circle.dxf.radius)
    return document


def make_inch_document():
    document = make_document(unit=25.4)
    document.dxfversion, document.units = "R2018", ezdxf.units.IN
    return document


def make_block_document():
    """Each hole is a scaled and mirrored reference to two arcs, or to a spline."""
    document = make_document(holes=())
    for start_angle in 0, 180:
        (document.blocks.get("arcs") or document.blocks.new("arcs")).add_arc(
            (1, 0), 1, start_angle, start_angle + 180
        )
    points = [(1 + math.cos(angle), math.sin(angle)) for angle in np.linspace(0, math.tau, 49)]
    document.blocks.new("spline").add_spline(points)
    for index, (center, _, _, radius) in enumerate(HOLES):
        scales = {"xscale": -radius, "yscale": radius, "zscale": radius}
        document.modelspace().add_blockref(
            ("arcs", "spline")[index % 2], (center.real + radius, center.imag), scales
        )
    return document


def make_annotated_document():
    document = make_document()
    ezdxf.tools.standards.setup_linetypes(document)
    document.layers.new("axes", {"linetype": "CENTER"})
    document.layers.new("sketch").off()
    space = document.modelspace()
    space.add_circle((30, 20), 17, {"layer": "axes"})
    space.add_circle((40, 25), 2, {"layer": "sketch"})
    space.add_circle((50, 30), 6)  # A counterbore.
    space.add_arc((8, 8), 3.5, 0, 270)  # A thread.
    space.add_line((-5, 8), (65, 8))
    space.add_linear_dim((0, -10), (0, 0), (60, 0), dimstyle="Standard").render()
    space.add_text("bracket", dxfattribs={"insert": (40, -18)})
    for left, bottom, right, top in (-15, -22, 80, 48), (35, -20, 78, -14), (70, 0, 72, 40):
        corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
        space.add_lwpolyline(corners, close=True)
    return document


@pytest.mark.parametrize(
    "make_variant",
    [
        make_document,
        make_exploded,
        lambda: make_exploded("R2018", 1),
        make_inch_document,
        make_block_document,
    ],
)
def test_every_encoding_gives_the_same_contours(tmp_path, make_variant):
    make_variant().saveas(tmp_path / "plate.dxf")
    (drawing,), gap = find_candidates(read_sheet(tmp_path / "plate.dxf"))
    outline, *holes = (NominalContour(1000 * vertices, 0.1) for vertices in drawing.contours)
    assert gap is None and abs(OUTLINE.compute_distances(outline.points)).max() < 1e-4
    expected = [(hole.center, hole.radius) for hole in HOLES]
    assert np.array([hole.circle for hole in holes]) == pytest.approx(np.array(expected), abs=5e-4)


def test_annotations_and_the_frame_are_not_the_part(capfd, tmp_path):
    assert "60 x 40 mm, with 6 holes" in teach_drawing(capfd, tmp_path, make_annotated_document())
    assert (
        inspect_images(capfd, tmp_path / "plate.npz", tmp_path, [render_image(1.0)])[0].status == 0
    )


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda image: image, "dark on bright, and not mirrored"),
        (lambda image: 220 - image[::-1], "bright on dark, and mirrored"),
    ],
)
def test_the_drawing_gives_box_and_mask_at_either_polarity_and_face(
    capfd, tmp_path, transform, expected
):
    output = teach_drawing(capfd, tmp_path, image=transform(render_image(0.0, 0.5 + 0.5j)))
    assert expected in output and "millimeters are assumed" in output
    target, _ = load_target(tmp_path / "plate.npz")
    assert target.box == pytest.approx((45, 61.5, 151, 101), abs=0.6)
    area = 60 * 40 - (4 - math.pi) * 9 - sum(math.pi * hole.radius**2 for hole in HOLES)
    assert target.mask.sum() * PIXEL_SIZE**2 == pytest.approx(area, rel=0.02)
    result, (piece,) = inspect_images(
        capfd, tmp_path / "plate.npz", tmp_path, [transform(render_image(2.0))]
    )
    assert result.status == 0 and abs(get_errors(piece)).max() < 0.02


def make_open_document():
    document = make_document()
    document.modelspace().query("LWPOLYLINE")[0].closed = False
    return document


@pytest.mark.parametrize(
    ("make_variant", "cause"),
    [
        (make_open_document, "a contour is open between (60, "),
        (ezdxf.new, "no closed outline"),
        (lambda: make_document(unit=25.4), "outline of 6 x 4 px"),
        (lambda: make_document(unit=1.25), "the best match has 1.2"),
        (lambda: make_document(holes=(*HOLES, make_disc(40 + 20j, 3))), "hole7 is missing"),
        (lambda: make_document(OUTLINE._replace(width=70)), "does not match"),
    ],
)
def test_a_wrong_drawing_is_explained(capfd, tmp_path, make_variant, cause):
    assert cause in get_cli_error(capfd, *make_teach_arguments(tmp_path, make_variant()), *SCALE)
    assert not (tmp_path / "plate.npz").exists()


def test_the_unit_can_be_given(capfd, tmp_path):
    teach_drawing(
        capfd, tmp_path, make_document(unit=25.4), options=[*SCALE, "--drawing-units", "IN"]
    )


def test_damaged_and_endless_files_are_refused(tmp_path, monkeypatch):
    make_document().saveas(path := tmp_path / "plate.dxf")
    for content in path.read_bytes()[:3000], b"", b"\x89PNG\r\n":
        path.write_bytes(content)
        with pytest.raises(FileFormatError, match="plate.dxf as a DXF"):
            read_sheet(path)
    document = make_document()
    document.blocks.new("loop").add_blockref("loop", (0, 0))
    document.modelspace().add_blockref("loop", (0, 0))
    document.saveas(path)
    with pytest.raises(FileFormatError, match="nested"):
        read_sheet(path)
    make_document().saveas(path)
    monkeypatch.setattr("pixtrack_ros.inspection.dxf.MAX_ENTITY_COUNT", 5)
    with pytest.raises(FileFormatError, match="more than 5 entities"):
        read_sheet(path)
