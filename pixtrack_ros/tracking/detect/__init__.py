"""Detection in a whole frame, while the target is not tracked."""
