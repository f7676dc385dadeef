"""Locate the target in a search window, to about one pixel."""
