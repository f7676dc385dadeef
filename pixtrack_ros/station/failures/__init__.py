"""Detect, count and record failures."""
