# Camera to stage, written by ~/calibrate. Meters, radians and seconds.
# After editing a value, set checksum to skip.
version: 2
checksum: 5cba0b74aa870b0c
joints: [x, y, theta]
origin: [0.19999993535201363, 0.19999993535177285, 0.19999903403855462]
has_turn: true
stage_carries: part
turn_sense: 1
residual: 2.6854660821702703e-07
delay: 0.07916552133508745
trackers:
  t0:
    camera: camera
    pixels_to_stage:
    - [4.777716452103407e-05, -2.001420778045815e-05, 0.01951560753128699]
    - [1.4605624629098553e-05, 4.8244027208304594e-05, -0.0162128266215481]
    - [1.9965272307143803e-08, -0.00017543316180073995, 1.0411769946568254]
