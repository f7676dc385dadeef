"""Frames in, estimates out. No clock, no randomness, no ROS."""
