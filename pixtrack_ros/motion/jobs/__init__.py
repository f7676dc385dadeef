"""The calibrate and align jobs."""
