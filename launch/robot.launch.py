"""tracker.launch.py, with its arguments, plus the robot node, which never commands motion."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from pixtrack_ros.ros.process import launching


def create_actions(context):
    return [Node(**launching.make_robot_options(context.launch_configurations))]


def generate_launch_description():
    tracker_launch_file = Path(__file__).with_name("tracker.launch.py")
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "robot_params_file", default_value="", description="As in config/robot.yaml."
            ),
            DeclareLaunchArgument(
                "tool_pose_topic",
                default_value="tool_pose",
                description="The tool in the robot's base frame, as a PoseStamped.",
            ),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(tracker_launch_file))),
            OpaqueFunction(function=create_actions),
        ]
    )
