# The reference controller. Copy this, and pass it as servo_params_file:= to servo.launch.py.
# config/align.yaml has one that calibrates itself. The servo is not safety-rated.
/**:
  ros__parameters:
    axes: x,y                     # camera axes; also z, tilt_x, tilt_y and angle

    # Without these, the twist is in the camera's optical frame. frame_id needs the matrix,
    # or a calibration_file.
    # frame_id: stage
    # camera_to_stage: 1,0,0, 0,-1,0, 0,0,-1   # row-major; this camera looks straight down

    gain: 2.0                     # 1/s; keep it below 0.35 / (the loop's delay in seconds)
    max_speed: 0.01               # m/s
    max_offset: 0.05              # m; a larger offset disables the servo
    max_travel: 0.05              # m; so does more travel
    max_unseen_travel: 0.0015     # m; so does more travel without motion in the image
    timeout: 0.1                  # s; above one frame period plus the camera's latency
