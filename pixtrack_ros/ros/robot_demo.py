"""`pixtrack demo --robot`: calibrate to the simulated arm, and pick a tray of parts."""

from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.demo import open_probe
from pixtrack_ros.ros.process.simulated_arm import SimulatedArm
from pixtrack_ros.sim.arm import (
    FIRST_PART,
    GRASP_HEIGHT,
    VIEW_POSE,
    Arm,
    make_tool_pose,
    plan_samples,
)

_BIN_POSE = make_tool_pose(0.4 + 0.3j, GRASP_HEIGHT, 0.0)


def run_robot_demo(mounting: str) -> None:
    with open_probe(SimulatedArm) as arm:
        print("Starting a simulated arm, a tracker and the robot node, on this machine only.")
        print("The camera sees 200 mm, is rolled by 17°, leans by 8°, and distorts by 4%.")
        arm.start(mounting)
        print("\n-- The robot node has no model of these. The arm shows it 16 poses.", flush=True)
        _calibrate(arm, mounting)
        print("\n-- The arm shows the grasp once.", flush=True)
        arm.move_tool(VIEW_POSE)
        arm.call_robot("locate")
        arm.move_tool(FIRST_PART.grasp)
        print(f"~/set_grasp: {arm.call_robot('set_grasp')}")
        print(f"\n-- {arm.call(Trigger, 'sim_arm/load').message}.", flush=True)
        for number, tool in enumerate(_locate_parts(arm), 1):
            arm.move_tool(tool)
            print(f"In truth, part {number} is {arm.set_gripper(True)}.", flush=True)
            arm.move_tool(_BIN_POSE)
            arm.set_gripper(False)
        print("\n-- The tray is empty, and so is ~/pick_poses.", flush=True)
        _locate_parts(arm)


def _calibrate(arm: SimulatedArm, mounting: str) -> None:
    arm.move_tool(FIRST_PART.grasp)
    arm.set_gripper(mounting == "fixed")
    for tool in plan_samples(Arm(mounting)):
        arm.move_tool(tool)
        arm.call_robot("add_sample")
    arm.move_tool(FIRST_PART.grasp)
    arm.set_gripper(False)
    print(f"~/calibrate: {arm.call_robot('calibrate')}")


def _locate_parts(arm: SimulatedArm) -> list[ToolPose]:
    arm.move_tool(VIEW_POSE)
    arm.pick_poses.clear()
    print(f"~/locate: {arm.call_robot('locate')}")
    (message,) = arm.wait_until("~/pick_poses", lambda: arm.pick_poses)
    vectors = map(messages.read_pose, message.poses)
    return [ToolPose(vector[:3], Rotation.from_rotvec(vector[3:])) for vector in vectors]
