"""The camera-to-stage calibration: its model, fit and file."""
