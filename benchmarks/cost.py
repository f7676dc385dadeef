"""Time per frame by image size, encoding, target size and tracking state."""

import time
from types import SimpleNamespace

import cv2
import numpy as np
from common import ALGORITHMS, print_row, track_frames

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.vision.encodings import decode_image

VGA, FIVE_MP = (640, 480), (2592, 1944)
CIRCLE = [
    Placement(320 + 10 * np.sin(phase), 240 + 10 * np.cos(phase))
    for phase in np.arange(24) * np.pi / 12
]
ENCODERS = {
    "bgr8": lambda image: image,
    "rgb8": lambda image: image[..., ::-1],
    "mono8": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "mono16": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.uint16) * 16,
    "32FC1": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32),
    "bgra16": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).astype(np.uint16) * 256,
    "bayer_rggb8": lambda image: image[..., 1],
    "yuyv": lambda image: np.dstack([image[..., 1], np.full_like(image[..., 1], 128)]),
}


def make_message(image, encoding):
    pixels = np.ascontiguousarray(ENCODERS[encoding](image))
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": pixels.strides[0], "is_bigendian": 0}
    return SimpleNamespace(encoding=encoding, data=pixels.tobytes(), **layout)


def measure_frame_time(messages, box, algorithm="sstm", first=None, repeat_count=10, **settings):
    """Return the mean milliseconds to decode and track a message, after teaching on `first`."""
    tracker, first = Tracker(algorithm, **settings), first or messages[0]
    tracker.init(decode_image(first), box)
    for _ in range(4):
        tracker.update(decode_image(first))
    started_at = time.perf_counter()
    for message in repeat_count * messages:
        tracker.update(decode_image(message))
    return 1000 * (time.perf_counter() - started_at) / (repeat_count * len(messages))


def compare_encodings():
    rigs = [Rig(size=size) for size in (VGA, FIVE_MP)]
    sequences = [[rig.render(Layout(part)) for part in CIRCLE] for rig in rigs]
    box = rigs[0].make_box(CIRCLE[0])
    print_row("CSRT, VGA", f"{np.mean(track_frames('CSRT', 2 * sequences[0], box)[1]):.2f} ms")

    print_row("ms", "VGA", "5 MP", "ratio", "lost, VGA", "lost, 5 MP")
    backgrounds = [rig.render(Layout(None)) for rig in rigs]
    for encoding in ENCODERS:
        tracking_ms, lost_ms = [], []
        for images, background in zip(sequences, backgrounds, strict=True):
            messages = [make_message(image, encoding) for image in images]
            tracking_ms.append(measure_frame_time(messages, box))
            empty_messages = 6 * [make_message(background, encoding)]
            lost_ms.append(measure_frame_time(empty_messages, box, first=messages[0]))
        values = (*tracking_ms, tracking_ms[1] / tracking_ms[0], *lost_ms)
        print_row(encoding, *(f"{value:.2f}" for value in values))


def compare_target_sizes():
    sides = (25, 80, 253, 800)
    print_row("ms at 5 MP, by target side", *sides)
    sequences = []
    for side in sides:
        rig = Rig(size=FIVE_MP, part_size=side)
        path = [Placement(part.x + 900, part.y + 700) for part in CIRCLE]
        messages = [make_message(rig.render(Layout(part)), "bgr8") for part in path]
        sequences.append((messages, rig.make_box(path[0])))
    for name in ALGORITHMS:
        for label, refine in ((name, True), (f"{name}, refine=false", False)):
            times_ms = [
                [
                    measure_frame_time(*sequence, name, None, 2, refine=refine)
                    for sequence in sequences
                ]
                for _ in range(5)
            ]
            print_row(label, *(f"{time_ms:.2f}" for time_ms in np.min(times_ms, axis=0)))


def report_frame_times():
    compare_encodings()
    compare_target_sizes()
