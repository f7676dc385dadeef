"""Replay of recordings without ROS: readers, outputs and evaluation."""
