"""The tracker node."""
