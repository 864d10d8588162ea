# The parameters that most robots tune, at their defaults. docs/parameters.md lists them all.
# Copy this file, and pass it as params_file:=FILE.
/**:
  ros__parameters:
    autostart: false        # true: move as soon as every check passes
    dry_run: false          # true: publish commands only under ~/debug/

    threads: 0              # 0 goes by the model's size; auto times the candidates
    provider: cpu           # or cuda, tensorrt, auto
    trigger: sample         # clock: a steadier period, on an older sample

    ramp_time: 2.0          # s, at least, to the default pose
    blend_time: 0.2         # s into the policy; above 0.5 a humanoid may fall
    command_timeout: 0.5    # s; 0.0 for keyboard teleop, which sends only on a key press

    guards:                 # each also has `enabled`
      stale:
        joints: 0.1         # s
        imu: 0.1
        odom: 0.25
      tilt:
        limit: 60.0         # degrees
        start_limit: 30.0
      joint_speed:
        limit: 35.0         # rad/s; wheels are exempt
      joint_range:
        limit: 0.3          # rad past the range, as measured
      overrun:
        limit: 5            # periods missed in a row

    realtime:               # each only warns where it is not permitted
      # cpus: [2, 3]
      priority: 0           # 1 to 99 for SCHED_FIFO
      lock_memory: false
