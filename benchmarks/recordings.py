"""Three metrology jobs on simulated recordings, and the cost of several boxes and of long runs.

python benchmarks/recordings.py DIRECTORY [jobs] [cost]

DIRECTORY receives the recordings and the reports of docs/metrology.md.
"""

import json
import math
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
from common import print_row
from scipy import ndimage

from pixtrack_ros.sim.parts import make_noise_texture
from pixtrack_ros.sim.rig import Layout, Placement, Rig

MM_PER_PIXEL = 0.05
METRIC_ARGUMENTS = ["--meters-per-pixel", MM_PER_PIXEL / 1000]
_PEAK_MEMORY_SCRIPT = """
import sys
from pixtrack_ros.cli.main import main
status = main()
print(*(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)
sys.exit(status)
"""


def run_track_command(*arguments):
    """Return its standard output, its duration in seconds, and its peak memory in megabytes."""
    started_at = time.perf_counter()
    command = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, "track", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout, time.perf_counter() - started_at, int(process.stderr.split()[-2]) / 1024


def compute_results(source, *arguments):
    report = Path(source).with_suffix(".html")
    return json.loads(run_track_command(source, *arguments, "--json", "--report", report)[0])


def write_video(path, images, frame_indices, rate):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"crf": "14"})
        for image, frame_index in zip(images, frame_indices, strict=True):
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = int(frame_index), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def measure_vibration(directory):
    rig, frame_indices = Rig("bracket", size=(320, 240)), np.arange(1000)
    shifts = 0.1 / MM_PER_PIXEL * np.sin(math.tau * 37 * frame_indices / 500)
    images = [
        rig.render(Layout(Placement(159.5 + 0.8 * shift, 119.5 + 0.6 * shift))) for shift in shifts
    ]
    tifffile.imwrite(directory / "stack.tif", np.array(images)[..., 1].astype(np.uint16) * 16)
    sources = {"stack.tif": ["--fps", 500]}
    for name, kept_indices in {
        "whole.mp4": frame_indices,
        "tenth.mp4": frame_indices[frame_indices % 10 != 3],
        "shaker.mp4": frame_indices[
            (np.random.default_rng(0).random(1000) > 0.1) | (frame_indices == 0)
        ],
        "tenth.mkv": frame_indices[frame_indices % 10 != 3],
    }.items():
        write_video(
            directory / name,
            [images[frame_index] for frame_index in kept_indices],
            kept_indices,
            500,
        )
        sources[name] = []
    print_row("100 µm at 37 Hz", "Hz", "µm", "other peaks, µm")
    for name, extra_arguments in sources.items():
        results = compute_results(
            directory / name, "--box", "120,80,80,80", *METRIC_ARGUMENTS, *extra_arguments
        )
        main_peak, *other_peaks = (list(peak.values()) for peak in results["targets"][0]["peaks"])
        print_row(
            name,
            f"{main_peak[0]:.4f}",
            f"{1000 * main_peak[1]:.2f}",
            [round(1000 * peak[1], 1) for peak in other_peaks],
        )


def measure_repeatability(directory):
    rig, rng = Rig("bracket", size=(320, 240)), np.random.default_rng(1)
    errors = rng.normal(0, (0.003, 0.0015), (40, 2)) + np.outer(np.linspace(0, 0.008, 40), (1, 0))
    (directory / "returns").mkdir(exist_ok=True)
    for index, (x, y) in enumerate((errors - errors[0]) / MM_PER_PIXEL):
        image = rig.render(Layout(Placement(159.5 + x, 119.5 + y)))
        cv2.imwrite(str(directory / f"returns/return{index}.png"), image)
    (results,) = compute_results(directory / "returns", "--box", "120,80,80,80", *METRIC_ARGUMENTS)[
        "targets"
    ]
    measured = [f"{1000 * results[axis]['std']:.2f}" for axis in ("dx_mm", "dy_mm")]
    print(f"\nrepeatability, µm: {measured}; true {1000 * errors.std(axis=0, ddof=1).round(5)}\n")


def measure_strain(directory):
    rng = np.random.default_rng(2)
    speckle = 2000 + 1200 * np.tanh(make_noise_texture(rng, (480, 200), (2, 2)))
    y, x = np.indices(speckle.shape, float)
    with tifffile.TiffWriter(directory / "tensile.tif") as stack:
        for stretch in 1 + np.minimum(np.arange(120) / 80, 1) * 0.001:
            coordinates = [100 + (y - 100) * stretch**0.3, (x - 20) / stretch + 20]
            image = ndimage.map_coordinates(speckle, coordinates, order=5, mode="mirror")
            stack.write((image + rng.normal(0, 32, image.shape)).astype(np.uint16))
    (directory / "camera.yaml").write_text(
        "image_width: 480\nimage_height: 200\ndistortion_coefficients: {data: []}\n"
        "camera_matrix: {data: [4000, 0, 240, 0, 4000, 100, 0, 0, 1]}\n"
        "projection_matrix: {data: []}"
    )
    boxes = ["--box", "50,60,80,80", "--box", "350,60,80,80", "--fps", 10]
    lens = ["--teach-distance", 0.2, "--calibration", directory / "camera.yaml"]
    for name, geometry in ("perspective", lens), ("telecentric", METRIC_ARGUMENTS):
        (pair,) = compute_results(directory / "tensile.tif", *boxes, *geometry)["pairs"]
        print(f"a strain of 0.1% over 300 px, {name}: {pair['strain_percent']['last']:.5f}%")


def run_jobs(directory):
    for job in measure_vibration, measure_repeatability, measure_strain:
        job(directory)


def measure_cost(directory):
    rng = np.random.default_rng(3)
    speckle = 128 + 70 * np.tanh(make_noise_texture(rng, (640, 480), (2, 2)))

    def generate_frames(count, size):
        noises = rng.normal(0, 2, (8, size[1], size[0]))
        for index in range(count):
            shift = np.array([[1, 0, math.sin(index / 3)], [0, 1, 0]])
            image = cv2.warpAffine(speckle, shift, size, borderMode=cv2.BORDER_REFLECT)
            yield (image + noises[index % 8]).astype(np.uint8)

    print()
    print_row("1,000 VGA frames", "one box, s", "ten boxes, s", "ratio")
    color_images = (
        cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in generate_frames(1000, (640, 480))
    )
    write_video(directory / "speckle.mp4", color_images, range(1000), 500)
    with tifffile.TiffWriter(directory / "speckle.tif") as stack:
        for image in generate_frames(1000, (640, 480)):
            stack.write(image)
    boxes = [
        f"--box={30 + 120 * (index % 5)},{100 + 200 * (index // 5)},64,64" for index in range(10)
    ]
    for name in "speckle.mp4", "speckle.tif":
        one_box_s, ten_boxes_s = (
            run_track_command(directory / name, *boxes[:count], "-o", directory / "a.csv")[1]
            for count in (1, 10)
        )
        print_row(name, f"{one_box_s:.1f}", f"{ten_boxes_s:.1f}", f"{ten_boxes_s / one_box_s:.1f}")

    print()
    print_row("frames", "stack, MB", "video, MB")
    for count in 3000, 30000:
        with tifffile.TiffWriter(directory / "long.tif") as stack:
            for image in generate_frames(count, (128, 96)):
                stack.write(image, compression="lzw", metadata=None)
        color_images = (
            cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in generate_frames(count, (128, 96))
        )
        write_video(directory / "long.mp4", color_images, range(count), 500)
        options = "--box=40,24,48,48", "-o", directory / "a.csv"
        print_row(
            count,
            *(
                f"{run_track_command(directory / name, *options)[2]:.1f}"
                for name in ("long.tif", "long.mp4")
            ),
        )


def main():
    benchmarks, directory = {"jobs": run_jobs, "cost": measure_cost}, Path(sys.argv[1])
    directory.mkdir(exist_ok=True)
    for name in sys.argv[2:] or benchmarks:
        benchmarks[name](directory)


if __name__ == "__main__":
    main()
