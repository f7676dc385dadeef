"""Inspection: a rendered backlit plate, photographs of brackets, and path-traced steel."""

import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import compute_rms, print_row, read_gray_images

from pixtrack_ros import Tracker
from pixtrack_ros.inspection.inspector import Inspector
from pixtrack_ros.inspection.matching import DrawingMatcher, draw_mask
from pixtrack_ros.inspection.plane import Optics
from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.sim import backlit
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.metric_pose import GeometrySettings

BRACKET_SCALE = 0.145768e-3


def make_gauge(image, meters_per_pixel, tolerance, drawing_path=None, box=None):
    """Return a function that inspects an image, and the tracker."""
    optics = Optics(None, None, GeometrySettings(meters_per_pixel=meters_per_pixel))
    frame, tracker = Frame(image), Tracker(scale_range=(0.98, 1.02))
    drawing = mask = None
    if drawing_path:
        drawing = DrawingMatcher(frame, optics).match_file(drawing_path)[0].drawing
        box, mask = drawing.compute_box(), draw_mask(drawing, frame.size)
    tracker.init(frame, box, mask=mask)
    target = replace(tracker.target, drawing=drawing)
    inspector, settings = (
        Inspector(target, optics.make_target_map(target)),
        InspectionSettings(tolerance),
    )
    return lambda image: inspector.inspect_frame(Frame(image), tracker, settings), tracker


def measure_cost(inspect_image, tracker, images):
    """Return the median milliseconds of an inspection, and its median ratio to `find`."""
    durations = []
    for image in images * 3:
        start = time.perf_counter()
        tracker.find(image)
        middle = time.perf_counter()
        inspect_image(image)
        durations.append((middle - start, time.perf_counter() - middle))
    find_times, inspect_times = np.transpose(durations)
    return (
        f"{1000 * np.median(inspect_times):.1f} ms",
        f"{np.median(inspect_times / find_times):.2f}",
    )


def report_plate(name, size, pixel_size, blur, gains, seed, count=40):
    rng = np.random.default_rng(seed)

    def render_image():
        view = backlit.make_view(
            size, pixel_size, rng.uniform(0, math.tau), complex(*rng.uniform(-20, 20, 2))
        )
        light = backlit.render_plate(view, size, blur=blur)
        return backlit.expose_image(light, rng, rng.uniform(*gains))

    with tempfile.TemporaryDirectory() as directory:
        backlit.make_document().saveas(path := Path(directory, "plate.dxf"))
        inspect_image, tracker = make_gauge(render_image(), pixel_size / 1000, 1e-4, path)
    images = [render_image() for _ in range(count)]
    features = [inspect_image(image).features[:-2] for image in images]
    values = np.array(
        [[(item.measured - item.nominal, item.sigma) for item in row] for row in features]
    )
    errors, sigmas = np.moveaxis(values, -1, 0) * 1000 / pixel_size
    is_diameter = np.arange(18) % 3 == 2
    cells = []
    for is_selected in ~is_diameter, is_diameter:
        selected = errors[:, :18][:, is_selected]
        z_scores = selected / sigmas[:, :18][:, is_selected]
        cells += [f"{compute_rms(selected):.4f}", f"{compute_rms(z_scores):.2f}"]
    deviation = f"{errors[:, 18].mean():.3f}, {sigmas[:, 18].mean():.3f}"
    print_row(name, *cells, deviation, *measure_cost(inspect_image, tracker, images[:10]))


def report_brackets(directory):
    paths = sorted(directory.glob("002_back*"))
    images, errors = list(read_gray_images(paths)), []
    inspect_image, tracker = make_gauge(images[0], BRACKET_SCALE, 4e-4, directory / "002.dxf")
    for path, image in zip(paths, images, strict=True):
        inspection = inspect_image(image)
        print(f"{path.name}: {inspection.format_summary()}")
        if inspection.passed:
            errors.append(
                [1000 * (item.measured - item.nominal) for item in inspection.features[:-2]]
            )
    holes, outline = np.array(errors)[:, :-1], np.array(errors)[:, -1]
    print(
        f"good pieces: holes within {abs(holes).max():.3f} mm, outline within {outline.max():.3f} "
        f"mm; sigma between views {compute_rms(holes.std(axis=0, ddof=1)):.3f} mm; cost",
        *measure_cost(inspect_image, tracker, images[2:4]),
    )


def report_machined(directory):
    """Lit from the front, against the taught piece."""
    print_row("", "passed at 0.25 mm", "features", "holes, RMS px", "outline, median px")
    for data_set in sorted(path for path in directory.iterdir() if "tilt" not in path.name):
        first_image, *images = read_gray_images(sorted(data_set.glob("img/*")))
        box = (data_set / "box.txt").read_text()
        try:
            inspect_image, _ = make_gauge(first_image, 0.25e-3, 0.25e-3, box=box)
        except ValueError as error:
            print_row(data_set.name, error)
            continue
        inspections = list(map(inspect_image, images))
        errors = (
            np.array(
                [
                    [item.measured - item.nominal for item in inspection.features[:-2]]
                    for inspection in inspections
                ]
            )
            / 0.25e-3
        )
        holes = errors[:, :-1][np.isfinite(errors[:, :-1])]
        print_row(
            data_set.name,
            f"{sum(inspection.passed for inspection in inspections)} of {len(images)}",
            len(inspections[0].features),
            f"{compute_rms(holes):.3f}" if holes.size else "",
            f"{np.nanmedian(errors[:, -1]):.2f}",
        )


def report_accuracy(directory):
    print_row("", "position px", "z", "diameter px", "z", "outline px, sigma", "time", "over find")
    report_plate("VGA", (640, 480), 0.2, 0.7, (0.9, 1.35), seed=1)
    report_plate("small", (320, 240), 0.4, 0.5, (0.9, 1.35), seed=2)
    report_plate("defocused", (640, 480), 0.2, 2.5, (0.9, 1.35), seed=3, count=20)
    report_plate("dim", (640, 480), 0.2, 0.7, (0.15, 0.2), seed=4, count=20)
    report_plate("clipped 1.1 to 2", (640, 480), 0.2, 0.7, (1.55, 2.8), seed=5, count=20)
    report_plate("2 MP", (1600, 1200), 0.07, 1.0, (0.9, 1.35), seed=6, count=10)
    report_brackets(directory / "instances" / "sheet_brackets")
    report_machined(directory / "machined")
