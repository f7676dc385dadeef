# The robot node. Copy this, and pass it as robot_params_file:= to robot.launch.py.
/**:
  ros__parameters:
    calibration_file: ~/robot_calibration.yaml   # also holds each product's grasp

    max_pick_error: 0.0005        # m; a pose with a larger three-sigma error is withheld
    max_size_error: 0.005         # a part of another size is at another height, and is withheld
    settle_time: 0.15             # s; above the camera's latency and the arm's vibration
    request_timeout: 4.0          # s; above settle_time plus two periods of tool_pose
