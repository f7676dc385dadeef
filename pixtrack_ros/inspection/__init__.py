"""Gauge a piece against a drawing, or against the taught piece."""
