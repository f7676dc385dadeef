"""`pixtrack explain`: replays a failure record, draws what differed, and can add a sample."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pixtrack_ros.errors import TargetError
from pixtrack_ros.offline.explanation import replay_record
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.outputs.difference import draw_explanation
from pixtrack_ros.station.examples import teach_sample
from pixtrack_ros.station.failures.record import HEADER_NAME, TARGET_NAME, load_image, load_record
from pixtrack_ros.tracking.tracker import Tracker
from pixtrack_ros.vision.target_file import load_target, save_target

EXIT_DIFFERENT = 1


def run_command(args: Namespace) -> int:
    directory = args.record.parent if args.record.name == HEADER_NAME else args.record
    record = load_record(directory)
    print(f"{record.time}, {record.node}\n{record.kind.value}: {record.reason}")
    if record.joints:
        print("joints:", ", ".join(f"{name}={value}" for name, value in record.joints.items()))
    if not (record.stamps and (directory / TARGET_NAME).exists() or args.add_sample):
        print("the record has no image or no target, so there is nothing to replay")
        return 0
    output = args.output or Path(f"{directory.resolve().name}.png")
    check_outputs([output], [*directory.iterdir(), args.add_sample])
    explanation = replay_record(directory, record)
    output.write_bytes(cv2.imencode(".png", draw_explanation(explanation))[1].tobytes())
    print(f"replay: {explanation.verdict}\ndrew {output}")
    if explanation.has_same_verdict:
        print("the replay gives the same verdict")
    else:
        print(
            "the replay differs: the verdict depended on earlier frames, or on the release",
            file=sys.stderr,
        )
    if args.add_sample:
        print(_add_sample(directory, args.add_sample))
    return 0 if explanation.has_same_verdict else EXIT_DIFFERENT


def _add_sample(directory: Path, path: Path) -> str:
    """The file may have gained examples or a goal since the record, and keeps them."""
    (target, goal), recorded_target = load_target(path), load_target(directory / TARGET_NAME)[0]
    if target.box != recorded_target.box or not np.array_equal(
        target.pixels, recorded_target.pixels
    ):
        raise TargetError(f"{path} is not the target that made this record, so no sample is added")
    tracker = Tracker()
    tracker.resume(replace(target, search_region=recorded_target.search_region))
    response = teach_sample(tracker, load_image(directory, "image"))
    assert tracker.target is not None
    save_target(path, replace(target, samples=tracker.target.samples), goal)
    return f"{response}; saved {path}: set target_file to it again, to load it"
