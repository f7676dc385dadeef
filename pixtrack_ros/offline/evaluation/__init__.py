"""Statistics of a run, and its comparison with a baseline or with labels."""
