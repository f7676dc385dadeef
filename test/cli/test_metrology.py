"""Several boxes, millimeters, and the statistics of the report."""

import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from offline_helpers import (
    BOX,
    get_cli_error,
    get_scene_images,
    read_csv,
    run_cli,
    skip_plot_rendering,
    write_video,
)
from scipy import ndimage

from pixtrack_ros.offline.evaluation.spectrum import compute_spectrum
from pixtrack_ros.sim.parts import make_noise_texture
from pixtrack_ros.sim.rig import Layout, Placement, Rig

MARK_FLAGS = ["--box", "20,20,64,64", "--box", "320,20,64,64"]
METRIC_FLAGS = ["--meters-per-pixel", 5e-5]


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_metrics(capfd, *arguments):
    result = run_cli(capfd, "track", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.fixture(scope="module")
def tensile_images(tmp_path_factory):
    """A strain of 0.1% in four steps. In frame 2, the right mark is occluded."""
    directory, rng = tmp_path_factory.mktemp("tensile"), np.random.default_rng(0)
    speckle = 128 + 80 * np.tanh(make_noise_texture(rng, (404, 104), (2, 2)))
    y, x = np.indices(speckle.shape, float)
    for index in range(5):
        image = ndimage.map_coordinates(speckle, [y, x / (1 + index * 0.00025)], order=5)
        image[:, 300:] *= index != 2
        cv2.imwrite(
            str(directory / f"{index}.png"), np.uint8(abs(image + rng.normal(0, 1, x.shape)))
        )
    return directory


def test_vibration_is_measured_despite_dropped_frames(capfd, tmp_path):
    rig, ticks = Rig("plate", size=(160, 120)), [tick for tick in range(110) if tick % 10 != 3]
    shifts = (2 * math.sin(math.tau * 37 * tick / 500) for tick in ticks)
    images = [
        rig.render(Layout(Placement(79.5 + 0.6 * shift, 59.5 + 0.8 * shift))) for shift in shifts
    ]
    write_video(tmp_path / "a.mp4", images, ticks, 500)
    metrics = get_metrics(
        capfd, "a.mp4", "--box", "40,20,80,80", *METRIC_FLAGS, "--report", "a.html"
    )
    (target,) = metrics["targets"]
    (peak,) = target["peaks"]
    assert peak["frequency_hz"] == pytest.approx(37, abs=0.02)
    assert list(peak.values())[1:] == pytest.approx([0.1, 0.06, 0.08], rel=0.01)
    expected = {"std": 0.08 / 2**0.5, "peak_to_peak": 0.16, "drift": 0}
    assert {name: target["dy_mm"][name] for name in expected} == pytest.approx(expected, abs=0.002)
    assert f"<td>{peak['frequency_hz']:.3f}</td>" in (tmp_path / "a.html").read_text()


def test_large_fast_vibration_is_tracked_in_every_frame(capfd, tmp_path):
    rig, truth = Rig(size=(160, 120)), 79.5 + 8 * np.sin(np.arange(21) * math.tau * 37 / 500)
    for index, x in enumerate(truth):
        cv2.imwrite(f"{index}.bmp", rig.render(Layout(Placement(x, 59.5))))
    run_cli(capfd, "track", ".", "--box", "40,20,80,80", "--fps", 500, "-o", "a.csv")
    rows = read_csv(tmp_path / "a.csv")
    assert [float(row["cx"]) for row in rows] == pytest.approx(truth, abs=0.05)
    assert rows[-1]["stamp"] == "0.04"


def test_run_without_stamps_reports_cycles_per_frame(capfd, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    rig = Rig(size=(160, 120))
    for index in range(36):
        cv2.imwrite(f"{index}.bmp", rig.render(Layout(Placement(79.5 + math.sin(index), 59.5))))
    metrics = get_metrics(capfd, ".", "--box", "40,20,80,80", "--report", "a.html")
    assert (
        metrics["times_assumed"] and "hz" not in json.dumps(metrics) and not metrics["duration_s"]
    )
    peak = metrics["targets"][0]["peaks"][0]
    assert (peak["cycles_per_frame"], peak["amplitude_px"]) == pytest.approx(
        (1 / math.tau, 1), 0.01
    )
    page = (tmp_path / "a.html").read_text()
    assert "assumed" in page and "(Hz)" not in page


@pytest.mark.parametrize(
    "geometry", [METRIC_FLAGS, ["--target-width", 0.0032, "--calibration", "c"], []]
)
def test_strain_is_measured_and_occlusion_is_a_gap(capfd, tmp_path, tensile_images, geometry):
    (tmp_path / "c").write_text(
        "image_width: 404\nimage_height: 104\ndistortion_coefficients: {data: []}\n"
        "camera_matrix: {data: [900, 0, 200, 0, 900, 50, 0, 0, 1]}\nprojection_matrix: {data: []}"
    )
    metrics = get_metrics(capfd, tensile_images, *MARK_FLAGS[:3], "328,28,48,48", *geometry)
    (pair,), unit = metrics["pairs"], metrics["unit"]
    assert [entry["measured"] for entry in (*metrics["targets"], pair)] == [5, 4, 4]
    strain = pair["strain_percent"]
    assert [strain[name] for name in ("last", "mean", "drift")] == pytest.approx(
        [0.1, 0.05, 0.1], abs=2e-3
    )
    assert pair[f"distance_{unit}"]["last"] == pytest.approx(15.015 if geometry else 300.3, 1e-4)
    assert pair["angle_deg"]["mean"] == pytest.approx(0, abs=0.005)


def test_boxes_are_tracked_independently_and_checked_separately(
    capfd, tmp_path, tensile_images, monkeypatch
):
    skip_plot_rendering(monkeypatch)
    outputs = ["-o", "both.csv", "--report", "a.html", "--video", "a.mp4"]
    assert (
        "target 1: 5 frames"
        in run_cli(capfd, "track", tensile_images, *MARK_FLAGS, *METRIC_FLAGS, *outputs).out
    )
    combined_rows = read_csv(tmp_path / "both.csv")
    assert [row.pop("target") for row in combined_rows] == ["0", "1"] * 5
    for index in 0, 1:
        run_cli(
            capfd,
            "track",
            tensile_images,
            "--box",
            MARK_FLAGS[2 * index + 1],
            *METRIC_FLAGS,
            "-o",
            "one.csv",
        )
        assert read_csv(tmp_path / "one.csv") == combined_rows[index::2]
    assert [row["file"] for row in combined_rows[::2]] == [f"{index}.png" for index in range(5)]
    assert float(combined_rows[-1]["dx_mm"]) == pytest.approx(0.3515 * 0.05, abs=3e-4)
    assert (combined_rows[1]["dx_mm"], combined_rows[5]["dx_mm"]) == ("0.000000", "")
    assert "<td>1</td><td>2 to 2</td>" in (tmp_path / "a.html").read_text()

    assert (
        "passed: 5 frames" in run_cli(capfd, "check", tensile_images, "both.csv", *METRIC_FLAGS).out
    )
    failed = run_cli(
        capfd, "check", tensile_images, "both.csv", *METRIC_FLAGS, *MARK_FLAGS[:3], "321,20,64,64"
    )
    assert failed.status == 1 and "frame 0, target 1: center is off by 1" in failed.out
    assert run_cli(capfd, "check", "one.csv", "both.csv").status == 1
    assert "box 1" in get_cli_error(capfd, "track", tensile_images, *MARK_FLAGS[:3], "900,0,50,50")


@pytest.mark.parametrize("name", ["=1+1", '@µ,"b"', "a;=1\nb", "-\udcff"])
def test_file_name_is_escaped_and_csv_stays_readable(capfd, tmp_path, name):
    source = tmp_path / f"{name}.bmp"
    source.write_bytes(cv2.imencode(".bmp", get_scene_images()[0])[1])
    assert (
        get_metrics(capfd, source, "--box", BOX, "-o", "a.csv")["targets"][0]["dx_px"]["std"]
        is None
    )
    (row,) = read_csv(tmp_path / "a.csv")
    assert not any(cell.startswith(tuple("=+-@")) for cell in row["file"].split(";"))
    assert row["file"].endswith(".bmp") and run_cli(capfd, "check", source, "a.csv").status == 0


def test_never_tracked_target_has_null_statistics(capfd, tmp_path, tensile_images):
    run_cli(capfd, "teach", tensile_images, "--box", "320,20,64,64", "-o", "part")
    metrics = get_metrics(capfd, tensile_images / "2.png", "--target", "part", "--report", "a.html")
    assert metrics["targets"][0]["measured"] == 0 and not any(
        metrics["targets"][0]["dx_px"].values()
    )


@settings(max_examples=16)
@given(
    frequency=st.floats(8, 110),
    gap_pattern=st.sampled_from(["none", "every fifth", "random", "a span"]),
    jitter=st.sampled_from([0.0, 0.3]),
    seed=st.integers(0, 99),
)
def test_spectrum_finds_exactly_two_sinusoids(frequency, gap_pattern, jitter, seed):
    rng, ticks = np.random.default_rng(seed), np.arange(800)
    times = (ticks + jitter * rng.uniform(-1, 1, 800)) / 500
    points = np.sin(math.tau * frequency * times) + 0.2j * np.cos(math.tau * 190 * times + seed)
    points += 40 + 3 * times + rng.normal(0, 0.01, (800, 2)) @ (1, 1j)
    gaps = {"every fifth": ticks % 5 == 0, "random": rng.random(800) < 0.2}
    points[(gaps | {"a span": abs(ticks - 300) < 50}).get(gap_pattern, [])] = np.nan
    peaks = compute_spectrum(times, points).peaks
    assert [peak.frequency for peak in peaks] == pytest.approx([frequency, 190], abs=0.05)
    assert [peak.amplitude for peak in peaks] == pytest.approx([1, 0.2], abs=0.005)


def test_noise_and_random_walk_have_no_peak():
    steps = np.random.default_rng(0).normal(0, 1, (3000, 2)) @ (1, 1j)
    assert compute_spectrum(np.arange(3000.0), steps).peaks == []
    assert compute_spectrum(np.arange(3000.0), steps.cumsum()).peaks == []


def test_straight_edge_has_statistics_only_along_its_normal(capfd, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    rng, directory = np.random.default_rng(0), tmp_path / "edge"
    directory.mkdir()
    for index in range(28):
        profile = 120 + 70 * np.tanh(np.arange(200) - 100 - 0.5 * math.sin(index))
        image = np.uint8(profile + rng.normal(0, 2, (200, 200)))
        cv2.imwrite(str(directory / f"{index:02}.png"), image)
    outputs = ["-o", "edge.csv", "--report", "edge.html"]
    (target,) = get_metrics(capfd, directory, "--box", "70,70,60,60", *METRIC_FLAGS, *outputs)[
        "targets"
    ]
    assert target["dx_mm"]["peak_to_peak"] == pytest.approx(0.05, rel=0.1)
    assert set(target["dy_mm"].values()) == {None} and target["peaks"][0]["amplitude_y_mm"] is None
    rows = [row for row in read_csv(tmp_path / "edge.csv") if row["refined"] == "1"]
    assert rows and all(row["dx_mm"] and not row["dy_mm"] for row in rows)
