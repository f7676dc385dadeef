"""The two kinds of stage: one takes trajectories and reports its joints, one takes twists."""
