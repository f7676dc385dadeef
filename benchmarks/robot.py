"""Pick poses on the simulated arm: their worst error, and how well the held-out error predicts it.

python benchmarks/robot.py

The samples' tool poses have 0.02 mm of noise along each axis. So do those at ~/set_grasp and
~/locate, unless they are the mean of several readings, as the node takes from a stream.
"""

import itertools
import math

import numpy as np
from common import print_row

from pixtrack_ros.motion.robot.calibration import MOUNTINGS
from pixtrack_ros.sim.arm import PLATES, Arm, TrayPart
from pixtrack_ros.sim.arm_session import ArmSession

RENDERED_CELL_COUNT, TRAY_COUNT, EXACT_CELL_COUNT = 5, 8, 100
CORNERS = [(x, y) for x in (52, 587) for y in (52, 427)]
READING_COUNTS = 1, 10


def calibrate_cell(session, reading_count):
    assert session.calibrate().startswith(session.arm.mounting)
    session.arm.tool_noise /= math.sqrt(reading_count)
    session.show_grasp()


def measure_trays(session, rng):
    """Return the number of parts, and each pick's errors. The last tray fills the corners."""
    arm, trays = session.arm, []
    for _ in range(TRAY_COUNT - 1):
        arm.load_tray()
        trays.append(arm.parts)
    trays.append([TrayPart(arm.unproject_pixel(*xy), rng.uniform(0, math.tau)) for xy in CORNERS])
    return sum(map(len, trays)), np.vstack([session.measure_pick_errors(tray) for tray in trays])


def measure_rendered_cells(mounting, shape, reading_count):
    results = []
    for seed in range(RENDERED_CELL_COUNT):
        session = ArmSession(Arm(mounting, shape, seed), is_rendered=True)
        calibrate_cell(session, reading_count)
        results.append(measure_trays(session, np.random.default_rng(seed)))
    part_counts, errors = zip(*results, strict=True)
    distances, angles = np.vstack(errors).T
    print_row(
        f"{mounting}, {shape}",
        reading_count,
        f"{len(distances)} of {sum(part_counts)}",
        f"{distances.max():.3f}",
        f"{angles.max():.3f}",
        f"{math.sqrt(np.mean(distances**2)):.3f}",
    )


def measure_exact_cells(mounting, reading_count):
    rms_errors, withheld_count, worst_error = [], 0, 0.0
    for seed in range(EXACT_CELL_COUNT):
        rng = np.random.default_rng([seed, 1])
        arm = Arm(mounting, seed=seed, roll=rng.uniform(-3, 3), lean=rng.uniform(0, 0.2))
        session = ArmSession(arm, seed=seed + EXACT_CELL_COUNT)
        calibrate_cell(session, reading_count)
        part_count, errors = measure_trays(session, rng)
        true_error = math.sqrt(np.mean(errors[:, 0] ** 2))
        rms_errors.append((1000 * session.picker.calibration.held_out_error, true_error))
        withheld_count += part_count - len(errors)
        worst_error = max(worst_error, errors[:, 0].max())
    ratios = np.divide(*np.transpose(rms_errors))
    print_row(
        mounting,
        reading_count,
        "{:.3f}, {:.3f}".format(*np.sqrt(np.mean(np.square(rms_errors), axis=0))),
        "{:.2f}, {:.2f}, {:.2f}".format(*np.percentile(ratios, (0, 50, 100))),
        f"{sum(0.5 <= ratio <= 2 for ratio in ratios)} of {EXACT_CELL_COUNT}",
        f"{worst_error:.3f}",
        withheld_count,
    )


def main():
    print_row("rendered", "readings", "picked", "worst mm", "worst °", "RMS mm")
    for arguments in itertools.product(MOUNTINGS, PLATES, READING_COUNTS):
        measure_rendered_cells(*arguments)
    ratio_columns = "held-out, true RMS mm", "their ratio: min, median, max", "within 2x"
    print_row("exact", "readings", *ratio_columns, "worst mm", "withheld")
    for arguments in itertools.product(MOUNTINGS, READING_COUNTS):
        measure_exact_cells(*arguments)


if __name__ == "__main__":
    main()
