"""One-pass scores on real footage."""

from collections import defaultdict

import numpy as np
from common import ALGORITHMS, print_row, track_frames

from pixtrack_ros.cli.eval import find_sequences
from pixtrack_ros.offline.evaluation.scoring import (
    compute_auc,
    compute_center_errors,
    compute_overlaps,
    read_labels,
)
from pixtrack_ros.offline.readers.sources import open_source

PAPER_TRACKERS = {
    ("Dog1", "Freeman1", "David3"): ("sstm paper", "sstm tm"),
    ("Bird2", "Skiing", "Lemming"): ("saotpfw paper", "saotpfw cbwh", "saotpfw meanshift"),
}
LOCATOR_ONLY = {"refine": False, "judge": False}
ABLATION_STEPS = [
    ("sstm paper", {}),
    ("sstm", {**LOCATOR_ONLY, "scale_step": 0}),
    ("sstm", LOCATOR_ONLY),
    ("sstm", {"refine": False}),
    ("saotpfw paper", {}),
    ("saotpfw paper", {"scale_step": 0}),
    ("saotpfw", {**LOCATOR_ONLY, "scale_step": 0}),
    ("saotpfw", LOCATOR_ONLY),
    ("saotpfw", {"refine": False}),
]


def read_frames(sequence):
    return [recorded.frame.read_all() for recorded in open_source(sequence.source)]


def get_boxes(estimates):
    return [estimate.box for estimate in estimates]


def compare_trackers(directory):
    names = (*ALGORITHMS, "CSRT")
    overlaps, center_errors, is_tracking, times_ms = (defaultdict(list) for _ in range(4))
    print_row("AUC", *names)
    for sequence in find_sequences(directory):
        frames, labels = read_frames(sequence), read_labels(sequence.labels)
        for name in names:
            estimates, sequence_times_ms = track_frames(name, frames, labels[0])
            overlaps[name].append(compute_overlaps(get_boxes(estimates), labels))
            center_errors[name].append(compute_center_errors(get_boxes(estimates), labels))
            is_tracking[name] += [estimate.state == "tracking" for estimate in estimates]
            times_ms[name] += sequence_times_ms
        print_row(sequence.name, *(f"{compute_auc(overlaps[name][-1]):.3f}" for name in names))

    print()
    print_row("", "AUC", "odd, even", "precision", "ms", "x CSRT", "false", "missed")
    for name in names:
        scores = [compute_auc(sequence_overlaps) for sequence_overlaps in overlaps[name]]
        all_overlaps, tracking_mask = np.concatenate(overlaps[name]), np.array(is_tracking[name])
        print_row(
            name,
            f"{np.mean(scores):.3f}",
            f"{np.mean(scores[::2]):.3f}, {np.mean(scores[1::2]):.3f}",
            f"{np.mean([np.mean(errors <= 20) for errors in center_errors[name]]):.3f}",
            f"{np.mean(times_ms[name]):.2f}",
            f"{np.mean(times_ms['CSRT']) / np.mean(times_ms[name]):.1f}",
            f"{np.mean(all_overlaps[tracking_mask] < 0.1):.1%}",
            f"{np.mean(~tracking_mask[all_overlaps > 0.5]):.1%}",
        )


def run_ablation(directory):
    """Print the mean AUC from each paper's preset toward the defaults, one change per row."""
    scores = []
    for sequence in find_sequences(directory):
        frames, labels = read_frames(sequence), read_labels(sequence.labels)
        runs = (
            track_frames(name, frames, labels[0], **settings)[0]
            for name, settings in ABLATION_STEPS
        )
        scores.append([compute_auc(compute_overlaps(get_boxes(run), labels)) for run in runs])
    for step, score in zip(ABLATION_STEPS, np.mean(scores, axis=0), strict=True):
        print_row(*step, f"{score:.3f}")


def reproduce_papers(directory):
    print_row("", "", "success at 0.5", "precision at 25 px", "mean center error")
    for sequence in find_sequences(directory):
        for sequence_names, tracker_names in PAPER_TRACKERS.items():
            if sequence.name not in sequence_names:
                continue
            frames, labels = read_frames(sequence), read_labels(sequence.labels)
            for name in tracker_names:
                boxes = get_boxes(track_frames(name, frames, labels[0])[0])
                errors = compute_center_errors(boxes, labels)
                success = np.mean(compute_overlaps(boxes, labels) > 0.5)
                cells = f"{success:.1%}", f"{np.mean(errors <= 25):.1%}", f"{errors.mean():.2f}"
                print_row(sequence.name, name, *cells)
