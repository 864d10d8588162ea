# Written by policy-export from policy.onnx (ONNX model).
format: 1
rate: 50  # Hz

# In rad, N m/rad and N m s/rad. Terms and actions that list no `joints` take all, in this order.
joints:
  hip: {default: 0.1, kp: 20, kd: 0.5, range: [-2, 2], stand_kp: 60, stand_kd: 3, damping_kd: 4}
  knee: {default: 0.5, kp: 20, kd: 0.5, range: [-2, 2], stand_kp: 60, stand_kd: 3, damping_kd: 4}
  ankle: {default: -0.3, kp: 20, kd: 0.5, range: [-2, 2], stand_kp: 60, stand_kd: 3, damping_kd: 4}

# Each term: value - offset, then clip, then scale. A history is term by term, oldest first, unless it says so.
models:
  - file: policy.onnx
    inputs:
      obs:
        history: {length: 3}
        terms:
          - {term: angular_velocity}
          - {term: projected_gravity}
          - {term: velocity_command}
          - {term: joint_pos_rel}
          - {term: joint_vel}
          - {term: last_action}
          - {term: gait_clock, params: {period: 0.7}}

# target = offset + scale * action. A position's offset is the default pose, unless it is given.
actions:
  - {target: position, scale: 0.25}

# The operator's command is clamped to `limits`.
command:
  limits: [[0.3, 0.9], [-0.5, 0.5], [-1, 1]]

imu_rpy: [0, 0.1, 0]
