"""Readers of bags, videos, image files and text tables."""
