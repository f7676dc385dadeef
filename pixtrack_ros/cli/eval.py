"""`pixtrack eval`: one-pass scores of trackers on a directory of labeled sequences."""

import dataclasses
import itertools
import json
import multiprocessing
import os
import signal
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.errors import FileFormatError, SettingError
from pixtrack_ros.offline.evaluation import scoring
from pixtrack_ros.offline.evaluation.scoreboard import Scoreboard, Scores
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.readers.sources import list_files, open_source
from pixtrack_ros.offline.readers.videos import VIDEO_SUFFIXES
from pixtrack_ros.offline.replay import Replay
from pixtrack_ros.offline.run_settings import merge_values
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.tracking.settings import PRESETS, TrackerSettings


class LabeledSequence(NamedTuple):
    name: str
    source: Path
    """The path for `open_source`."""
    labels: Path
    """The path for `read_labels`."""


_Task = tuple[LabeledSequence, TrackerSettings]


def run_command(args: Namespace) -> int:
    trackers = _select_trackers(args)
    sequences = find_sequences(args.directory)
    inputs, frame_counts = [args.config], {}
    for sequence in sequences:  # Report a bad file now, not after minutes of tracking.
        inputs += [sequence.labels, *open_source(sequence.source).files]
        frame_counts[sequence] = len(scoring.read_labels(sequence.labels))
    check_outputs([args.plots], inputs)

    longest_first = sorted(sequences, key=lambda sequence: -frame_counts[sequence])
    scores = _score_tasks(list(itertools.product(longest_first, trackers)), args.jobs)
    scoreboard = Scoreboard(
        {
            tracker: {sequence.name: scores[sequence, tracker] for sequence in sequences}
            for tracker in trackers
        }
    )
    print(json.dumps(scoreboard.to_json(), indent=2) if args.json else scoreboard.format_table())
    if args.plots:
        scoreboard.save_plots(args.plots)
    return 0


def find_sequences(root: str | Path) -> list[LabeledSequence]:
    """Return a sequence for each `groundtruth*.txt` in `root` or in its subdirectories."""
    root = Path(root)
    if not root.is_dir():
        raise FileNotFoundError(f"there is no directory {root}")
    sequences = []
    for directory in [root, *sorted(filter(Path.is_dir, root.iterdir()))]:
        text_files = list_files(directory, (".txt",))
        label_files = [file for file in text_files if file.name.lower().startswith("groundtruth")]
        videos = list_files(directory, VIDEO_SUFFIXES)
        source = [*filter(Path.is_dir, [directory / "img"]), *videos, directory][0]
        for file in label_files:
            # OTB numbers the label files of a sequence with two targets.
            name = directory.resolve().name + (f"/{file.stem}" if len(label_files) > 1 else "")
            sequences.append(LabeledSequence(name, source, file))
    if not sequences:
        raise SettingError(f"neither {root} nor any subdirectory has a groundtruth_rect.txt")
    return sequences


def _select_trackers(args: Namespace) -> list[TrackerSettings]:
    """Combine each requested algorithm with each requested preset that it supports."""
    values = merge_values(args.config, args.node, args.set, {})

    def parse_choices(name: str, arguments: list[str]) -> list[str]:
        spec = TrackerSettings.get_specs()[name]
        choices = ",".join(arguments).replace(",", " ").split() or [values.get(name, spec.default)]
        return list(dict.fromkeys(spec.check(name, choice) for choice in choices))

    algorithms = parse_choices("algorithm", args.algorithms)
    pairs = list(itertools.product(algorithms, parse_choices("preset", args.presets)))
    supported = [(algorithm, preset) for algorithm, preset in pairs if preset in PRESETS[algorithm]]
    # A name that is in no supported pair is kept, so that the settings reject it with a message.
    used_names = set(itertools.chain(*supported))
    return [
        StationSettings.from_values(values | {"algorithm": algorithm, "preset": preset}).tracker
        for algorithm, preset in pairs
        if (algorithm, preset) in supported or not used_names >= {algorithm, preset}
    ]


def _score_tasks(tasks: list[_Task], max_worker_count: int | None) -> dict[_Task, Scores]:
    # One thread per worker. A spawned process reads these when it imports NumPy and OpenCV.
    for name in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    worker_count = min(max_worker_count or os.cpu_count() or 1, len(tasks))
    ignore_sigint: Any = (signal.SIGINT, signal.SIG_IGN)
    context = multiprocessing.get_context("spawn")
    with (
        context.Pool(worker_count, signal.signal, ignore_sigint) as pool,
        show_progress(pool.imap_unordered(_score_task, tasks), len(tasks), "scoring") as results,
    ):
        return dict(results)


def _score_task(task: _Task) -> tuple[_Task, Scores]:
    sequence, tracker = task
    labels = scoring.read_labels(sequence.labels)
    is_labeled = np.isfinite(labels).all(axis=1) & (labels[:, 2:] > 0).all(axis=1)
    if not is_labeled[0]:
        raise FileFormatError(f"{sequence.labels} has no box for the first frame, which is taught")
    settings = StationSettings.from_values(dataclasses.asdict(tracker) | {"initial_box": labels[0]})
    replay = Replay(open_source(sequence.source), settings)
    boxes = np.array([measured.measurements[0].estimate.box for measured in replay])
    if len(boxes) != len(labels):
        raise FileFormatError(
            f"{sequence.labels} has {len(labels)} boxes, but {sequence.source} has "
            f"{len(boxes)} frames: each frame needs one"
        )
    boxes, labels = boxes[is_labeled], labels[is_labeled]
    return task, Scores(
        scoring.compute_success_curve(scoring.compute_overlaps(boxes, labels)),
        scoring.compute_precision_curve(scoring.compute_center_errors(boxes, labels)),
    )
