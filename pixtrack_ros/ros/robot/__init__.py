"""The robot node."""
