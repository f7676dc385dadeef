"""Calibrate the simulated cell and align pieces in it, in closed loop over DDS.

python benchmarks/align.py [DESIGN ...]
"""

import sys

from common import init_ros, print_row, time_call

PIECE_COUNT = 8
SERVO_PARAMETERS = {
    "wide": {
        "deadband": 1e-5,
        "calibration_travel": 0.15,
        "max_travel": 0.25,
        "max_offset": 0.15,
        "max_speed": 0.05,
    },
    "microscope": {"deadband": 2e-8},
}
LOAD_SHIFTS = {"wide": 0.05, "microscope": 7e-5}  # Meters.


def measure_design(design):
    from trajectory_msgs.msg import JointTrajectory

    from pixtrack_ros.ros.process.simulated_cell import SimulatedCell

    def run_job(name):
        """Return the job's move count, and its duration in seconds."""
        trajectories.clear()
        response, duration_ms = time_call(cell.run_job, f"pixtrack_servo/{name}")
        assert response.success, response.message
        return len(trajectories), duration_ms / 1000

    parameters = {"deadband": 1.2e-6, **SERVO_PARAMETERS.get(design, {})}
    cell = SimulatedCell(f"/benchmark_{design}", design, **parameters)
    results = []
    try:
        trajectories = cell.record_messages(JointTrajectory, "joint_trajectory")
        cell.start()
        cell.set_parameter("load_shift", LOAD_SHIFTS.get(design, 0.0025), "sim_cell")
        _, calibration_duration = run_job("calibrate")
        cell.set_goals()
        for _ in range(PIECE_COUNT):
            cell.load_part()
            move_count, duration = run_job("align")
            cell.spin_for(0.3)
            results.append((*cell.get_error(), move_count, duration))
    finally:
        cell.destroy_node()
    position_errors, angle_errors, move_counts, durations = zip(*results, strict=True)
    print_row(
        design,
        f"{max(position_errors):.3g}",
        f"{max(angle_errors):.4f}",
        max(move_counts),
        f"{move_counts.count(1)} of {PIECE_COUNT}",
        f"{max(durations):.1f}",
        f"{calibration_duration:.0f}",
    )


def main():
    init_ros(91)
    print_row("worst", "µm", "°", "moves", "in one move", "s", "calibration, s")
    for design in sys.argv[1:] or (
        "crooked",
        "riding",
        "crosses",
        "two_cameras",
        *SERVO_PARAMETERS,
    ):
        measure_design(design)


if __name__ == "__main__":
    main()
