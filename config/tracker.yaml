# The tracker on an alignment rig. Copy this, and pass it as params_file:= to a launch file or as
# --config to `pixtrack track`. docs/reference.md lists every parameter.

# Under /**, the file applies whatever the node's name and namespace are.
/**:
  ros__parameters:
    algorithm: sstm               # or saotpfw, fused
    image_transport: raw          # or compressed

    # The target. With none of these, teach it by two clicks in rqt_image_view.
    # target_file: ~/part.npz     # written by ~/save_target; if it exists, it overrides initial_box
    # initial_box: 280,200,80,80  # x,y,w,h in the first image

    # Which pieces are accepted. ~/add_sample and ~/add_negative teach more of them.
    # min_coverage: 0.75          # fraction of the taught edges that a new detection must show
    # shape_tolerance: 0.015      # allowed shift of an edge, as a fraction of the box's side

    # Metric scale. Measure ONE of these; without it there is no ~/pose, ~/offset or ~/aligned.
    # target_width: 0.05          # real width of the taught box
    # teach_distance: 0.5         # camera to part when taught, along the optical axis
    # meters_per_pixel: 0.00002   # for a telecentric lens
    rectified: false              # true if the topic is already undistorted, like image_rect

    # Alignment. Teach the goal with ~/set_goal, or give it here in pixels.
    # goal: 319.5,239.5
    aligned_axes: x,y             # also z, tilt_x and tilt_y; add angle unless the part is round
    tolerance_x: 0.0001           # m
    tolerance_y: 0.0001           # m
    tolerance_z: 0.001            # m
    tolerance_tilt: 0.005         # rad
    tolerance_angle: 0.005        # rad

    # ~/inspect. See docs/inspection.md.
    # tolerance: 0.0002           # m
    # feature_tolerances: [hole1.diameter=0.0001]

    stall_time: 0.5               # s; raise it for a camera slower than 5 Hz
