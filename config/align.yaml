# A complete alignment cell, for align.launch.py. Copy it. This one has two cameras over an XY-θ
# stage; for one camera, omit `right`. docs/align.md is the guide.
/**/pixtrack_servo:
  ros__parameters:
    trackers: left,right          # each is started, and has its section below
    joints: x,y,theta             # as in joint_states; omit for a stage that takes a twist
    axes: x,y,angle
    calibration_file: ~/cell_calibration.yaml
    calibration_travel: 0.003     # m; maximum calibration move in each direction
    calibration_turn: 0.06        # rad; maximum calibration rotation in each direction
    deadband: 0.000002            # m; maximum aligned offset in x and in y
    deadband_angle: 0.0002        # rad
    max_speed: 0.01               # m/s
    max_travel: 0.01              # m; maximum distance from a job's start position
    max_turn: 0.2                 # rad

/**/left:
  ros__parameters:
    image_topic: /left_camera/image_raw
    target_file: ~/left.npz
    # search_region: 0,0,320,480  # x,y,w,h; needed if one image shows two identical targets

/**/right:
  ros__parameters:
    image_topic: /right_camera/image_raw
    target_file: ~/right.npz
