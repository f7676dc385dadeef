"""The servo node."""
