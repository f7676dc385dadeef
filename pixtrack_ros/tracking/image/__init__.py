"""Frames, warps, sampling and the template."""
