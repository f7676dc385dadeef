"""Detection accuracy: one `find` in each photograph of the data sets with a `cases.json`."""

import json
import math
from collections import Counter

import cv2
import numpy as np
from common import print_row, time_call

from pixtrack_ros import Tracker


def is_correct(estimate, instance, case):
    """Within 3 px or 2% of the side, and 3° or 3 sigma. A symmetric pose may have 5 px or 6%."""
    side, distance = max(case["teach"]["box"][2:]), math.dist(estimate.center, instance["center"])
    angle_error = math.degrees(estimate.angle) - instance["angle_deg"]
    tolerance = max(3, 3 * math.degrees(math.sqrt(estimate.covariance[3, 3])))
    if abs(math.remainder(angle_error, 360)) <= tolerance and distance <= max(3, 0.02 * side):
        return True
    is_symmetric_pose = abs(math.remainder(angle_error, 360)) > 3 and case["symmetry_deg"] < 360
    return (
        is_symmetric_pose
        and abs(math.remainder(angle_error, case["symmetry_deg"])) <= tolerance
        and distance <= max(5, 0.06 * side)
    )


def iter_cases(stills_directory):
    """Yield each case after its data set's directory."""
    for path in sorted(stills_directory.glob("*/cases.json")):
        for case in json.loads(path.read_text()):
            yield path.parent, case


def make_case_tracker(directory, case):
    """The case `cap` lies between a gripper's jaws, so it is taught with a circular mask."""
    image = cv2.imread(str(directory / case["teach"]["image"]))
    x, y, width, height = case["teach"]["box"]
    tracker, mask = Tracker(), None
    if case["name"] == "cap":
        center = (x + width // 2, y + height // 2)
        mask = cv2.circle(np.zeros(image.shape[:2], np.uint8), center, width // 2, 1, -1)
    tracker.init(image, (x, y, width, height), mask=mask)
    return tracker


def print_counts(name, counts):
    outcomes = (counts[key] for key in ("right", "missed", "wrong", "false", "no angle"))
    print_row(name, *outcomes, f"{counts['found']} of {counts['instances']}", counts["others"])


def report_accuracy(stills_directory):
    totals, times_ms = Counter(), []
    print_row("", "right", "missed", "wrong", "false", "without an angle", "instances", "others")
    for directory, case in iter_cases(stills_directory):
        tracker, counts = make_case_tracker(directory, case), Counter()
        for query in case["find"]:
            image, instances = cv2.imread(str(directory / query["image"])), query["instances"]
            detections, time_ms = time_call(tracker.find, image)
            times_ms.append(time_ms)
            is_match = [
                any(is_correct(detection, instance, case) for instance in instances)
                for detection in detections
            ]
            if instances:
                counts["missed" if not detections else "right" if is_match[0] else "wrong"] += 1
            counts["false"] += bool(detections and not instances)
            counts["no angle"] += bool(detections and not detections[0].has_angle)
            counts.update(
                found=sum(is_match), instances=len(instances), others=is_match.count(False)
            )
        print_counts(f"{directory.name} {case['name']}", counts)
        if case["name"] != "cap":
            totals += counts
    print_counts("all but cap", totals)
    accuracy = totals["right"] / (totals["right"] + totals["missed"] + totals["wrong"])
    print(f"\n{accuracy:.1%} right, in a median of {np.median(times_ms):.1f} ms")
