"""Calibrating to a robot, and its pick poses, without ROS or a clock."""
