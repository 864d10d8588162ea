# Written by policy-export from model_800.pt (rsl_rl 4 to 6 checkpoint).
format: 1
rate: 50  # Hz

# In rad, N m/rad and N m s/rad. Terms and actions that list no `joints` take all, in this order.
joints:
  FL_hip_joint: {default: 0, kp: 40, kd: 1, range: [-1.0472, 1.0472], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0}
  FL_thigh_joint: {default: 0.8, kp: 40, kd: 1, range: [-1.5708, 3.4907], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36}
  FL_calf_joint: {default: -1.5, kp: 40, kd: 1, range: [-2.7227, -0.83776], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65}
  FR_hip_joint: {default: 0, kp: 40, kd: 1, range: [-1.0472, 1.0472], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0}
  FR_thigh_joint: {default: 0.8, kp: 40, kd: 1, range: [-1.5708, 3.4907], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36}
  FR_calf_joint: {default: -1.5, kp: 40, kd: 1, range: [-2.7227, -0.83776], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65}
  RL_hip_joint: {default: 0, kp: 40, kd: 1, range: [-1.0472, 1.0472], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0}
  RL_thigh_joint: {default: 0.8, kp: 40, kd: 1, range: [-0.5236, 4.5379], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36}
  RL_calf_joint: {default: -1.5, kp: 40, kd: 1, range: [-2.7227, -0.83776], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65}
  RR_hip_joint: {default: 0, kp: 40, kd: 1, range: [-1.0472, 1.0472], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0}
  RR_thigh_joint: {default: 0.8, kp: 40, kd: 1, range: [-0.5236, 4.5379], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36}
  RR_calf_joint: {default: -1.5, kp: 40, kd: 1, range: [-2.7227, -0.83776], stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65}

# Each term: value - offset, then clip, then scale. A history is term by term, oldest first, unless it says so.
models:
  - file: policy.onnx
    inputs:
      obs:
        terms:
          - {term: angular_velocity, history: {length: 4}}
          - {term: projected_gravity, history: {length: 4}}
          - {term: joint_pos_rel, history: {length: 4}}
          - {term: joint_vel, history: {length: 4}}
          - {term: last_action, history: {length: 4}}
          - {term: velocity_command}
          - {term: gait_clock, params: {period: 0.44}}

# target = offset + scale * action. A position's offset is the default pose, unless it is given.
actions:
  - {target: position, scale: 0.25}

# The operator's command is clamped to `limits`.
command:
  limits: [[-1, 1], [-0.5, 0.5], [-1, 1]]
