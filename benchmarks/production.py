"""A production run with a triggered camera over DDS, and product change-over times at 5 MP.

python benchmarks/production.py [line] [change_over]
"""

import sys
import tempfile

import numpy as np
from common import QUIET_ROS_ARGS, init_ros, print_row, time_call

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.vision.target_file import save_target

PIECE_COUNT = 20
PRODUCTS = ("bracket", "wheel")
# The high angular limits only shorten the run.
SERVO_PARAMETERS = {
    "max_turn": 3.3,
    "max_angular_speed": 2.0,
    "max_angular_acceleration": 10.0,
    "max_speed": 0.02,
    "max_acceleration": 0.2,
    "deadband": 2e-6,
}


def run_production_line(directory):
    from sensor_msgs.msg import RegionOfInterest
    from trajectory_msgs.msg import JointTrajectory

    from pixtrack_ros.motion.trajectory import Trajectory, Waypoint
    from pixtrack_ros.ros.common import messages
    from pixtrack_ros.ros.process.simulated_cell import SimulatedCell
    from pixtrack_ros.sim.cell import DESIGNS, JOINTS, Cell, make_rig

    def set_parameters(node, **values):
        for name, value in values.items():
            assert cell.set_parameter(name, value, node).successful

    def load_piece(product):
        """Return the stage to its origin and load the next piece, as a PLC would."""
        zeros = np.zeros(3)
        trajectory = Trajectory([Waypoint(time, zeros, zeros) for time in (0.0, 0.1)])
        trajectory_publisher.publish(messages.make_trajectory_message(JOINTS, trajectory))
        set_parameters("sim_cell", product=product)
        cell.spin_for(1.0)
        cell.load_part()

    cell = SimulatedCell("/benchmark_line", "nest", triggered=True, **SERVO_PARAMETERS)
    try:
        trajectory_publisher = cell.create_publisher(JointTrajectory, "joint_trajectory", 10)
        box_publisher = cell.create_publisher(RegionOfInterest, "target0/set_target", 10)
        cell.start()
        response, duration_ms = time_call(cell.run_job, "pixtrack_servo/calibrate")
        print(f"after {duration_ms / 1000:.0f} s: {response.message}\n")
        design = DESIGNS["nest"]
        x, y, width, height = map(round, Cell(design, 0).get_boxes(make_rig(design))[0])
        box = RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)
        for product in PRODUCTS:
            set_parameters("sim_cell", product=product)
            set_parameters("target0", target_file=f"{directory}/{product}.npz")
            box_publisher.publish(box)
            cell.spin_for(0.2)
            cell.trigger_camera()
            cell.trigger_camera()
            cell.set_goals()
            assert cell.run_job("target0/save_target").success

        set_parameters("sim_cell", new_pieces=True, load_shift=0.008, load_turn=3.14)
        print_row("product", "aligned", "worst µm", "worst °", "moves, mean", "max", "median s")
        rejections = []
        for product, other_product in zip(PRODUCTS, PRODUCTS[::-1], strict=True):
            set_parameters("target0", target_file=f"{directory}/{product}.npz")
            results = []
            for _ in range(PIECE_COUNT):
                load_piece(product)
                response, duration_ms = time_call(cell.run_job, "pixtrack_servo/align")
                if response.success:
                    move_count = int(response.message.split()[-2])
                    results.append((*cell.get_error(), move_count, duration_ms / 1000))
                else:
                    rejections.append(f"{product}: {response.message}")
            position_errors, angle_errors, move_counts, durations = np.transpose(results)
            print_row(
                product,
                f"{len(results)} of {PIECE_COUNT}",
                f"{position_errors.max():.2f}",
                f"{angle_errors.max():.4f}",
                f"{move_counts.mean():.1f}",
                f"{move_counts.max():.0f}",
                f"{np.median(durations):.1f}",
            )
            for wrong_product in ("none", other_product):
                load_piece(wrong_product)
                response = cell.run_job("pixtrack_servo/align")
                rejections.append(
                    f"{wrong_product} for {product}: {response.success}, {response.message}"
                )
        print("", *rejections, "", sep="\n")
    finally:
        cell.destroy_node()


def measure_change_over(directory):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import Image

    from pixtrack_ros.ros.common import messages
    from pixtrack_ros.ros.process.harness import Probe, start_node, stop_node

    def publish_and_wait(image, expected_state):
        statuses.clear()
        image_publisher.publish(image)
        assert probe.wait_until("a status", lambda: statuses)[0].status[0].message == expected_state

    probe = Probe("/benchmark_change")
    statuses = probe.record_messages(DiagnosticArray, "pixtrack/status")
    image_publisher = probe.create_publisher(Image, "image", 10)
    node = start_node("tracker_node", "/benchmark_change", {"triggered": True}, QUIET_ROS_ARGS)
    try:
        probe.wait_until("the tracker", image_publisher.get_subscription_count)
        probe.spin_for(1.0)
        print_row("5 MP, ms", "change-over", "first image", "next", "empty", "with scale_range")
        for shape, side in ("bracket", 100), ("bracket", 300), ("gear", 300), ("flange", 800):
            rig, path = Rig(shape, size=(2448, 2048), part_size=side), f"{directory}/{shape}{side}"
            tracker, template_pose = Tracker(), Placement(1200, 1000)
            tracker.init(rig.render(Layout(template_pose)), rig.make_box(template_pose))
            save_target(path, tracker.target)
            part_image, empty_image = (
                messages.make_image_message(
                    messages.make_current_header(probe), rig.render(Layout(placement))
                )
                for placement in (Placement(900, 800, 1, 2.0), None)
            )
            probe.set_parameter("scale_range", "")
            calls = [time_call(probe.set_parameter, "target_file", path)]
            calls += [time_call(publish_and_wait, part_image, "tracking") for _ in range(2)]
            calls.append(time_call(publish_and_wait, empty_image, "lost"))
            probe.set_parameter("scale_range", "0.98,1.02")
            calls.append(time_call(publish_and_wait, empty_image, "lost"))
            print_row(f"{shape}, {side} px", *(f"{duration_ms:.0f}" for _, duration_ms in calls))
    finally:
        stop_node(node)
        probe.destroy_node()


def main():
    benchmarks = {"line": run_production_line, "change_over": measure_change_over}
    init_ros(92)
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](directory)


if __name__ == "__main__":
    main()
