"""Accuracy and time per frame, compared with OpenCV's CSRT and ECC, in one run on one thread.

    python benchmarks/run.py DATA [--only footage rig ...]

DATA holds `otb/`, a directory of OTB-style sequences, and may hold `metrology/`, `machined/`,
`stills/`, `fmac/` and `calibration/`. CSRT needs opencv-contrib-python-headless in place of
opencv-python-headless.
"""

import argparse
import os
from pathlib import Path


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Read when NumPy loads.
    import cost
    import cv2
    import footage
    import gauge
    import lenses
    import machined
    import metrology
    import rig
    import speed
    import stills
    import tilt

    benchmarks = {
        "footage": lambda data: footage.compare_trackers(data / "otb"),
        "papers": lambda data: footage.reproduce_papers(data / "otb"),
        "steps": lambda data: footage.run_ablation(data / "otb"),
        "metrology": lambda data: metrology.report_accuracy(data / "metrology"),
        "machined": lambda data: machined.report_accuracy(data / "machined"),
        "stills": lambda data: stills.report_accuracy(data / "stills"),
        "lenses": lambda data: lenses.report_depth_errors(data / "calibration"),
        "tilt": lambda data: tilt.report_accuracy(data / "fmac"),
        "gauge": gauge.report_accuracy,
        "rig": lambda _: rig.report_accuracy(),
        "upsets": lambda _: rig.count_disturbance_errors(),
        "drift": lambda _: rig.measure_drift(),
        "speed": speed.report_speed,
        "cost": lambda _: cost.report_frame_times(),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    options = parser.parse_args()
    if not hasattr(cv2, "TrackerCSRT_create"):
        parser.error("this OpenCV has no CSRT: install opencv-contrib-python-headless instead")
    cv2.setNumThreads(1)
    for name in options.only:
        print(f"\n## {name}\n")
        benchmarks[name](options.data)


if __name__ == "__main__":
    main()
