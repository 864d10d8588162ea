# For any launch file's `params_file`: an Xbox pad under joy_node. `ros2 topic echo /joy` shows your numbers.
/**/policy_runner:
  ros__parameters:
    gamepad:
      enabled: true
      axes: [1, 0, 3]  # forward, left, turn left
      invert: [false, false, false]
      stop: "1"  # B
      stand: "4+2"  # LB+X
      start: "4+0"  # LB+A
      switch: "4+3"  # LB+Y
      reset: "4+6"  # LB+back
      dead_zone: 0.1
      # max_command: [0.5, 0.3, 0.5]  # at full stick, in place of the bundle's trained range
