"""Sub-pixel accuracy on public digital image correlation data sets, each with a `truth.csv`."""

import cv2
import numpy as np
from common import compute_rms, print_row, read_gray_images, track_frames

BOXES = {
    "dic_challenge_sample3": (208, 208, 96, 96),
    "dic_challenge_sample9": (208, 208, 97, 97),
    "reu_high_contrast": (195, 114, 96, 96),
    "dice_mechanism": (241, 16, 51, 51),
}


def add_flicker(frames):
    """Reduce the contrast of every second frame to a quarter."""
    return [
        cv2.convertScaleAbs(frame, alpha=0.25, beta=96) if index % 2 else frame
        for index, frame in enumerate(frames)
    ]


def report_accuracy(directory):
    print_row("", "", "center RMS px", "worst px", "angle RMS °", "ms")
    for name, box in BOXES.items():
        if not (directory / name).is_dir():
            continue
        table = np.loadtxt(directory / name / "truth.csv", str, delimiter=",", skiprows=1)
        frames = read_gray_images(directory / name / file_name for file_name in table[:, 0])
        truth = table[1:, 1:].astype(float)
        for label, tracker_name, input_frames in [
            ("sstm", "sstm", frames),
            ("sstm, contrast changing fourfold", "sstm", add_flicker(frames)),
            ("ECC", "ECC", frames),
        ]:
            (first, *estimates), times_ms = track_frames(tracker_name, input_frames, box)
            displacements = np.subtract([estimate.center for estimate in estimates], first.center)
            center_errors = np.hypot(*(displacements - truth[:, :2]).T)
            angle_errors = np.degrees([estimate.angle for estimate in estimates]) - truth[:, 2]
            errors = compute_rms(center_errors), center_errors.max(), compute_rms(angle_errors)
            cells = *(f"{error:.4f}" for error in errors), f"{np.mean(times_ms):.2f}"
            print_row(name, label, *cells)
