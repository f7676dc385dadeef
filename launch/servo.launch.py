"""tracker.launch.py, with its arguments, plus the servo, which is off until it is enabled."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from pixtrack_ros.ros.process import launching


def start(context):
    return [Node(**launching.make_servo_options(context.launch_configurations))]


def generate_launch_description():
    tracker = Path(__file__).with_name("tracker.launch.py")
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "servo_params_file", default_value="", description="As in config/servo.yaml."
            ),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(tracker))),
            OpaqueFunction(function=start),
        ]
    )
