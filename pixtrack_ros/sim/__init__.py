"""The simulator: rendered scenes and a stage model, with exact ground truth."""
