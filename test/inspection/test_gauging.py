"""`pixtrack inspect` on a rendered backlit plate."""

import math

import numpy as np
import pytest
from inspection_helpers import (
    PIXEL_SIZE,
    SCALE,
    get_errors,
    inspect_images,
    list_failures,
    make_teach_arguments,
    render_image,
    save_images,
    teach_drawing,
)
from offline_helpers import get_cli_error, run_cli

from pixtrack_ros.cli.main import main
from pixtrack_ros.sim.backlit import HOLES, OUTLINE, Shape, make_disc, make_document


@pytest.fixture(scope="module")
def target_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plate")
    assert main(list(map(str, [*make_teach_arguments(directory), *SCALE]))) == 0
    return directory / "plate.npz"


@pytest.fixture
def inspect(capfd, target_path, tmp_path):
    return lambda *arguments, **options: inspect_images(
        capfd, target_path, tmp_path, *arguments, **options
    )


def replace_hole(index, *shapes):
    return (*HOLES[:index], *shapes, *HOLES[index + 1 :])


def test_errors_are_small_and_match_their_sigmas_at_any_angle_and_exposure(inspect):
    rng = np.random.default_rng(5)
    poses = [(rng.uniform(0, math.tau), complex(*rng.uniform(-8, 8, 2))) for _ in range(4)]
    gains = 0.3, 0.4, 0.9, 1.3
    images = [
        render_image(*pose, gain=gain, seed=rng.integers(1000)) for pose in poses for gain in gains
    ]
    result, pieces = inspect(images)
    assert result.status == 0 and result.out == "16 of 16 passed, at a tolerance of 0.1 mm\n"
    assert list(pieces[0])[:4] == ["hole1.x", "hole1.y", "hole1.diameter", "hole2.x"]
    assert list(pieces[0])[-3:] == ["outline.deviation", "extra_holes", "found"]
    assert [pieces[0][f"hole3.{name}"]["nominal_mm"] for name in ("x", "y", "diameter")] == [
        "50.000000",
        "30.000000",
        "8.000000",
    ]
    for suffixes in (".x", ".y"), (".diameter",):
        errors = np.concatenate([get_errors(piece, suffixes) for piece in pieces])
        sigmas = [
            float(row["sigma_mm"])
            for piece in pieces
            for name, row in piece.items()
            if name.endswith(suffixes)
        ]
        assert np.sqrt(np.mean(errors**2)) < 0.025 * PIXEL_SIZE
        assert 0.5 < np.sqrt(np.mean((errors / sigmas) ** 2)) < 1.3


@pytest.mark.parametrize(
    ("cuts", "expected_failures", "feature", "expected_value"),
    [
        (replace_hole(0, make_disc(8.2 + 8j, 6)), {"hole1.x"}, "hole1.x", 8.2),
        (replace_hole(4, make_disc(26 + 18j, 10)), {"hole5.y"}, "hole5.y", 18),
        (replace_hole(1, make_disc(52 + 8j, 7)), {"hole2.diameter"}, "hole2.diameter", 7),
        (replace_hole(0, Shape(8 + 8j, 5.7, 5.7, 2.3)), {"hole1.diameter"}, "hole1.x", 8),
        (replace_hole(3), {"hole4.x", "hole4.y", "hole4.diameter"}, "extra_holes", 0),
        ((*HOLES, make_disc(40 + 20j, 1.6)), {"extra_holes"}, "extra_holes", 1),
        ((*HOLES, Shape(30 + 40j, 6, 8, 1)), {"outline.deviation"}, "outline.deviation", 4),
    ],
)
def test_a_defect_fails_only_its_feature(inspect, cuts, expected_failures, feature, expected_value):
    result, (piece,) = inspect([render_image(2.0, cuts=cuts)])
    assert result.status == 1 and list_failures(piece) == expected_failures
    assert float(piece[feature]["measured_mm"]) == pytest.approx(expected_value, abs=0.03)
    assert min(expected_failures).partition(".")[0] in result.out


def test_a_piece_that_verification_rejects_is_measured(inspect):
    outline = OUTLINE._replace(width=63.6, height=42.4)
    _, (large, blank) = inspect([render_image(outline=outline), render_image(cuts=())])
    assert list_failures(large) == {"outline.deviation"} and abs(get_errors(large)).max() < 0.03
    assert float(large["outline.deviation"]["measured_mm"]) == pytest.approx(
        math.hypot(1.8, 1.2), abs=0.05
    )
    assert len(list_failures(blank)) == 18 and blank["found"]["passed"] == "1"


def test_pinholes_stains_and_noise_fail_without_an_error(inspect):
    rng, images = np.random.default_rng(0), []
    for diameter in 0.9, 1.0, 1.1, 1.2, 1.3, 1.4:
        image = render_image(cuts=replace_hole(3, make_disc(HOLES[3].center, diameter)))
        rows, columns = rng.integers(0, 220, (2, 300))
        image[rows, columns] = image[rows + 1, columns] = image[rows, columns + 1] = 255
        images.append(image)
    _, pieces = inspect([*images, render_image(gain=0.01)], tolerance=2e-5)
    assert all("hole4.diameter" in list_failures(piece) for piece in pieces)


def test_a_piece_that_is_not_found_fails_every_row(inspect):
    empty = np.full_like(render_image(), 180)
    images = [empty, render_image(0.0, 50 + 0j), empty[:100], render_image()]
    result, pieces = inspect(images)
    assert result.status == 1 and not list_failures(pieces[3])
    for piece, cause in zip(
        pieces, ["nothing like", "not wholly in view", "240x100"], strict=False
    ):
        assert list_failures(piece) == set(pieces[3]) and cause in piece["found"]["reason"]
        assert (piece["found"]["measured_mm"], piece["hole1.x"]["measured_mm"]) == ("0", "")


def test_a_second_piece_fails_unless_a_region_selects_one(capfd, tmp_path):
    image = np.hstack([render_image(), render_image(1.0, cuts=HOLES[1:])])
    region = "--search-region", "0,0,240,224"
    teach_drawing(capfd, tmp_path, image=image, options=[*SCALE, *region])
    path = tmp_path / "plate.npz"
    assert inspect_images(capfd, path, tmp_path, [image])[0].status == 0
    _, (piece,) = inspect_images(capfd, path, tmp_path, [image], "--search-region", "0,0,480,224")
    assert "more than one piece" in piece["found"]["reason"]


def test_a_value_near_its_limit_is_too_uncertain(inspect):
    images = [render_image(cuts=replace_hole(0, make_disc(8 + 8j, 6.1)), gain=0.3)]
    _, (piece,) = inspect(images)
    assert list_failures(piece) == {"hole1.diameter"}
    assert piece["hole1.diameter"]["reason"] == "too uncertain to decide"


@pytest.mark.parametrize("factor", [1, 16, 257])
def test_clipping_is_named_and_widens_the_sigmas(inspect, factor):
    images = [render_image(gain=gain) for gain in (2.5, 1.3)]
    images = [image.astype(np.uint16) * factor if factor > 1 else image for image in images]
    result, (clipped, normal) = inspect(images)
    row = clipped["hole5.diameter"]
    assert "clipped" in row["reason"] and row["passed"] == "0" and result.out.count("clipped") == 1
    assert 0.1 < float(row["measured_mm"]) - 10 < 2 * float(row["sigma_mm"])
    assert not list_failures(normal)


def test_the_parameter_file_overrides_single_features(inspect, tmp_path):
    config = tmp_path / "tracker.yaml"
    config.write_text(
        "/**:\n  ros__parameters:\n    feature_tolerances: [Hole1 = 3e-4, hole1.y=0.00015]\n"
    )
    _, (piece,) = inspect(
        [render_image(cuts=replace_hole(0, make_disc(8.2 + 8.2j, 6)))], "--config", config
    )
    assert list_failures(piece) == {"hole1.y"}
    assert [float(row["tolerance_mm"]) for row in piece.values()][:4] == [0.3, 0.15, 0.3, 0.1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "needs a tolerance"),
        (["--tolerance", "0.1"], "give it in meters"),
        (["--tolerance", "0,0001"], "decimal comma"),
        (["--tolerance", "1e-4", "--set", "feature_tolerances=hole7=1e-4"], "it has 6 holes"),
        (["--set", "feature_tolerances=[hole1=0,0001]"], "decimal comma"),
        (["--set", "feature_tolerances=[hole1=1e-4, hole1=2e-4]"], "twice"),
        (["--set", "feature_tolerances={hole1: 0.001}"], "not a mapping"),
    ],
)
def test_a_wrong_tolerance_is_named_and_keeps_the_output(
    capfd, target_path, tmp_path, options, cause
):
    (output := tmp_path / "out.csv").write_text("earlier results")
    arguments = target_path.with_name("taught.png"), "--target", target_path, "-o", output
    assert cause in get_cli_error(capfd, "inspect", *arguments, *options)
    assert output.read_text() == "earlier results"


def test_the_report_has_statistics_and_escapes_file_names(capfd, target_path, tmp_path):
    source = save_images(tmp_path / "pieces", [render_image(seed=seed) for seed in range(4)])
    (source / "0.png").rename(source / "=<b>.png")
    arguments = "--target", target_path, "--tolerance", 1e-4, "--report", tmp_path / "report.html"
    rows = [
        line.split(",") for line in run_cli(capfd, "inspect", source, *arguments).out.splitlines()
    ]
    assert rows[0][:6] == ["file", "feature", "nominal_mm", "measured_mm", "sigma_mm", "passed"]
    assert "'=<b>.png" in {row[0] for row in rows}
    values = [float(row[3]) for row in rows if row[1] == "hole1.diameter"]
    page, std = (tmp_path / "report.html").read_text(), np.std(values, ddof=1)
    cells = page.split("<td>hole1.diameter</td><td>")[1].split("</td><td>")
    expected = (
        6,
        0.1,
        np.mean(values),
        std,
        0.04 / (6 * std),
        (0.02 - abs(np.mean(values) - 6)) / (3 * std),
    )
    assert list(map(float, cells[:6])) == pytest.approx(expected, rel=0.01, abs=1e-4)
    assert "<b>" not in page and page.count("data:image/jpeg") == 4


def test_without_a_drawing_the_taught_piece_is_the_nominal(capfd, tmp_path):
    source, path = save_images(tmp_path / "taught", [render_image(0.0)]), tmp_path / "plate.npz"
    assert run_cli(capfd, "teach", source, "--box", "40,56,160,112", "-o", path).status == 0
    assert "scale is unknown" in get_cli_error(capfd, "inspect", source, "--target", path)
    images = [
        render_image(4.0, blur=0.9),
        render_image(cuts=replace_hole(2, make_disc(50 + 30j, 8.3))),
    ]
    _, (good, bad) = inspect_images(capfd, path, tmp_path, images, *SCALE)
    assert not list_failures(good) and list_failures(bad) == {"hole2.diameter"}
    nominals = [float(good[f"hole1.{name}"]["nominal_mm"]) for name in ("x", "y", "diameter")]
    assert nominals == pytest.approx([-20, -12, 2.5], abs=0.015)

    assert run_cli(capfd, "teach", source, "--box", "90,90,40,40", *SCALE, "-o", path).status == 0
    _, (bore, _) = inspect_images(capfd, path, tmp_path, [render_image(0.0)] * 2)
    assert list(bore) == ["outline.deviation", "extra_holes", "found"]
    assert run_cli(capfd, "teach", source, "--box", "30,46,40,40", *SCALE, "-o", path).status == 0
    assert "no closed outline" in get_cli_error(capfd, "inspect", source, "--target", path)


def test_slots_and_sharp_corners(capfd, tmp_path):
    outline, cuts = OUTLINE._replace(radius=0), (Shape(15 + 12j, 16, 4, 2), Shape(45 + 25j, 10, 12))
    image = render_image(outline=outline, cuts=cuts)
    teach_drawing(capfd, tmp_path, make_document(outline, cuts), image)
    bad_cuts = cuts[0]._replace(width=16.2), cuts[1]._replace(center=45 + 25.5j)
    images = [render_image(2.2, outline=outline, cuts=shapes) for shapes in (cuts, bad_cuts)]
    _, (good, bad) = inspect_images(capfd, tmp_path / "plate.npz", tmp_path, images, tolerance=5e-5)
    assert not list_failures(good) and list_failures(bad) == {"hole1.deviation", "hole2.y"}
    assert float(bad["hole1.deviation"]["measured_mm"]) == pytest.approx(0.1, abs=0.02)


def test_a_missing_thin_notch_reads_its_whole_depth(capfd, tmp_path):
    document = make_document()
    (outline,) = document.modelspace().query("LWPOLYLINE")
    rows = outline.get_points("xyb")
    outline.set_points(
        [*rows[:2], (32, 40, 0), (32, 30, 0), (29.6, 30, 0), (29.6, 40, 0), *rows[2:]], "xyb"
    )
    teach_drawing(
        capfd, tmp_path, document, render_image(cuts=(*HOLES, Shape(30.8 + 40j, 2.4, 20)))
    )
    _, (piece,) = inspect_images(
        capfd, tmp_path / "plate.npz", tmp_path, [render_image()], tolerance=2e-3
    )
    assert 8 < float(piece["outline.deviation"]["measured_mm"]) < 10.1


def test_the_holes_give_the_angle_of_a_round_outline(capfd, tmp_path):
    outline = make_disc(OUTLINE.center, 60)
    cuts = tuple(make_disc(outline.center + arm, 6) for arm in (0, 20, 18j, -15 - 15j))
    teach_drawing(
        capfd, tmp_path, make_document(outline, cuts), render_image(outline=outline, cuts=cuts)
    )
    images = [render_image(angle, outline=outline, cuts=cuts) for angle in (2.0, 4.5)]
    result, pieces = inspect_images(capfd, tmp_path / "plate.npz", tmp_path, images, tolerance=5e-5)
    assert result.status == 0 and max(abs(get_errors(piece)).max() for piece in pieces) < 0.015
