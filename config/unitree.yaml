# For unitree.launch.py's `params_file`. The values are the defaults.
/**/policy_runner:
  ros__parameters:
    unlisted_motors: refuse  # `damp` lets motors hang that the bundle leaves out
    motion_switcher: true
    warn_temperature: 70.0
    warn_battery: 20.0
    state_rate: 0.0  # Hz, for joint_states and imu
    remote:
      enabled: true
      stop: "select, L2+B"
      stand: "L2+up"
      start: "R2+A"
      switch: "R2+X"
      reset: "R2+Y"
      lie_down: "L2+down"
      dead_zone: 0.1
      # max_command: [0.5, 0.3, 0.5]  # at full stick, in place of the bundle's trained range
