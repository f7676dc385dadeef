"""Accuracy on path-traced steel parts. Each data set has `box.txt`, `truth.csv` and `img/`."""

import math

import numpy as np
from common import compute_rms, is_inside_ellipse, print_row, read_gray_images

from pixtrack_ros import Tracker


def track_data_set(directory):
    """Return (estimate, truth) for every frame but the first. New pieces are 2 s apart."""
    truths = np.loadtxt(directory / "truth.csv", delimiter=",", skiprows=1)
    first_image, *images = read_gray_images(sorted(directory.glob("img/*")))
    tracker, period = Tracker(), 2.0 if directory.name.startswith("pieces") else 1 / 30
    tracker.init(first_image, (directory / "box.txt").read_text(), 1.0)
    estimates = [tracker.update(image, 1 + index * period) for index, image in enumerate(images, 1)]
    return list(zip(estimates, truths[1:], strict=True))


def print_errors(name, results):
    refined = [(estimate, truth) for estimate, truth in results if estimate.refined]
    center_errors = [np.subtract(estimate.center, truth[1:3]) for estimate, truth in refined]
    covariances = [estimate.covariance[:2, :2] for estimate, _ in refined]
    angle_errors = [
        math.remainder(estimate.angle - truth[3], math.tau) for estimate, truth in refined
    ]
    is_inside = list(map(is_inside_ellipse, center_errors, covariances))
    center_rms = compute_rms(np.linalg.norm(center_errors, axis=1))
    sigma = math.sqrt(np.mean(np.trace(covariances, axis1=1, axis2=2)))
    print_row(
        name,
        f"{len(refined)} of {len(results)}",
        f"{center_rms:.4f}",
        f"{math.degrees(compute_rms(angle_errors)):.4f}",
        f"{np.mean(is_inside):.1%}",
        f"{sigma / center_rms:.1f}",
    )


def report_accuracy(directory):
    print_row("", "refined", "center px", "angle °", "in ellipse", "sigma/error")
    untilted_results = []
    for data_set in sorted(directory.iterdir()):
        print_errors(data_set.name, results := track_data_set(data_set))
        untilted_results += [] if "tilt" in data_set.name else results
    print_errors("all untilted", untilted_results)
