"""Time to track, detect and teach, each compared with an OpenCV baseline in the same run."""

import tempfile

import cv2
import numpy as np
from common import make_tracker, print_row, read_gray_images, time_call, track_frames
from rig import FIRST_SEED, PARTS
from stills import iter_cases, make_case_tracker

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.sim.scenes import STEADY_SCENES, make_scene
from pixtrack_ros.tracking.box import parse_box
from pixtrack_ros.vision.target_file import load_target, save_target

FIVE_MP = (2592, 1944)


def print_frame_times(name, times_ms, ecc_times_ms):
    mean, ecc_mean = np.mean(times_ms), np.mean(ecc_times_ms)
    values = mean, np.median(times_ms), ecc_mean, ecc_mean / mean
    print_row(name, *(f"{value:.2f}" for value in values))


def measure_frame_times(names, images, box, repeat_count=5):
    """Return each tracker's best time for each frame. Alternating cancels the machine's load."""
    runs = [[track_frames(name, images, box)[1] for name in names] for _ in range(repeat_count)]
    return np.min(runs, axis=0)


def resume_from_file(path):
    Tracker().resume(load_target(path)[0])


def compare_tracking(data_directory):
    print_row("ms per frame", "mean", "median", "ECC, mean", "speedup over ECC")
    for directory in sorted((data_directory / "machined").iterdir()):
        if not directory.name.startswith("pieces"):  # ECC cannot detect a new piece.
            images = read_gray_images(sorted(directory.glob("img/*")))
            box = parse_box((directory / "box.txt").read_text())
            times_ms = measure_frame_times(("sstm", "ECC"), images, box)
            print_frame_times(f"path-traced {directory.name}", *times_ms)
    for part in PARTS:
        times_ms = []
        for seed, name in enumerate(STEADY_SCENES, FIRST_SEED):
            scene = make_scene(name, shape=part[0], background=part[1], seed=seed)
            images = [frame.image for frame in scene]
            times_ms.append(measure_frame_times(("sstm", "ECC"), images, scene.box, 2))
        print_frame_times(" on ".join(part), *np.hstack(times_ms))


def compare_detection(data_directory, scene_images, box):
    def print_time(label, function, *arguments):
        time_ms, frame_count = measure_call(function, *arguments)
        print_row(label, f"{time_ms:.1f}", f"{frame_count:.2f}")

    def measure_call(function, *arguments):
        """Return the best of three, in milliseconds and in CSRT frames that alternate with them."""
        times_ms = [
            (time_call(function, *arguments)[1], time_call(csrt.update, scene_images[index])[1])
            for index in range(3)
        ]
        time_ms, csrt_ms = np.min(times_ms, axis=0)
        return time_ms, time_ms / csrt_ms

    csrt, times = make_tracker("CSRT"), []
    csrt.init(scene_images[0], box)
    print_row("", "ms", "VGA frames of CSRT")
    for directory, case in iter_cases(data_directory / "stills"):
        tracker = make_case_tracker(directory, case)
        for query in case["find"]:
            image = cv2.imread(str(directory / query["image"]))
            times.append(measure_call(tracker.find, image))
            if len(query["instances"]) > 30:
                print_time(f"find, {directory.name}", tracker.find, image)
    print_row("find, median of the photographs", *np.median(times, axis=0).round(2))
    template_pose, query_pose = Placement(900, 800), Placement(1700, 1100, 1, 2.0)
    for shape, side in ("bracket", 300), ("wheel", 300), ("gear", 300), ("plate", 800):
        rig, tracker = Rig(shape, size=FIVE_MP, part_size=side), Tracker()
        first_image, image = (rig.render(Layout(pose)) for pose in (template_pose, query_pose))
        name, box = f"5 MP, {shape} of {side} px", rig.make_box(template_pose)
        print_time(f"teach, {name}", tracker.init, first_image, box)
        print_time(f"find, {name}", tracker.find, image)
        with tempfile.TemporaryDirectory() as directory:
            save_target(path := f"{directory}/part", tracker.target)
            print_time(f"load, {name}", resume_from_file, path)
    for side in 30, 100, 300:
        rig, tracker = Rig(size=FIVE_MP, part_size=side), Tracker()
        tracker.init(rig.render(Layout(template_pose)), rig.make_box(template_pose))
        label = f"search at every size, empty 5 MP, {side} px"
        print_time(label, tracker.search, rig.render(Layout(None)))


def report_speed(data_directory):
    compare_tracking(data_directory)
    scene = make_scene("creep", 1001)
    images = [frame.image for frame in scene]
    percentiles = np.percentile(measure_frame_times(["sstm"], images, scene.box, 3), (50, 99, 100))
    print("\nof 1,000 frames: median {:.2f}, 99% {:.2f}, max {:.2f} ms".format(*percentiles))
    print()
    compare_detection(data_directory, images, scene.box)
