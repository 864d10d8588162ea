# Holosoma's G1 walking policy: terms in alphabetical order, and a clock that restarts after a stop.
#
#   policy-export fastsac_g1_29dof.onnx --config examples/holosoma_g1/policy.yaml --robot g1.xml -o g1
format: 1
rate: 50  # Hz

# The order and the gains are those of the model's metadata.
joints:
  left_hip_pitch_joint: {default: -0.312, kp: 40.1792, kd: 2.55789}
  left_hip_roll_joint: {default: 0, kp: 99.0984, kd: 6.3088}
  left_hip_yaw_joint: {default: 0, kp: 40.1792, kd: 2.55789}
  left_knee_joint: {default: 0.669, kp: 99.0984, kd: 6.3088}
  left_ankle_pitch_joint: {default: -0.363, kp: 28.5012, kd: 1.81445}
  left_ankle_roll_joint: {default: 0, kp: 28.5012, kd: 1.81445}
  right_hip_pitch_joint: {default: -0.312, kp: 40.1792, kd: 2.55789}
  right_hip_roll_joint: {default: 0, kp: 99.0984, kd: 6.3088}
  right_hip_yaw_joint: {default: 0, kp: 40.1792, kd: 2.55789}
  right_knee_joint: {default: 0.669, kp: 99.0984, kd: 6.3088}
  right_ankle_pitch_joint: {default: -0.363, kp: 28.5012, kd: 1.81445}
  right_ankle_roll_joint: {default: 0, kp: 28.5012, kd: 1.81445}
  waist_yaw_joint: {default: 0, kp: 40.1792, kd: 2.55789}
  waist_roll_joint: {default: 0, kp: 28.5012, kd: 1.81445}
  waist_pitch_joint: {default: 0, kp: 28.5012, kd: 1.81445}
  left_shoulder_pitch_joint: {default: 0.2, kp: 14.2506, kd: 0.907223}
  left_shoulder_roll_joint: {default: 0.2, kp: 14.2506, kd: 0.907223}
  left_shoulder_yaw_joint: {default: 0, kp: 14.2506, kd: 0.907223}
  left_elbow_joint: {default: 0.6, kp: 14.2506, kd: 0.907223}
  left_wrist_roll_joint: {default: 0, kp: 14.2506, kd: 0.907223}
  left_wrist_pitch_joint: {default: 0, kp: 16.7783, kd: 1.06814}
  left_wrist_yaw_joint: {default: 0, kp: 16.7783, kd: 1.06814}
  right_shoulder_pitch_joint: {default: 0.2, kp: 14.2506, kd: 0.907223}
  right_shoulder_roll_joint: {default: -0.2, kp: 14.2506, kd: 0.907223}
  right_shoulder_yaw_joint: {default: 0, kp: 14.2506, kd: 0.907223}
  right_elbow_joint: {default: 0.6, kp: 14.2506, kd: 0.907223}
  right_wrist_roll_joint: {default: 0, kp: 14.2506, kd: 0.907223}
  right_wrist_pitch_joint: {default: 0, kp: 16.7783, kd: 1.06814}
  right_wrist_yaw_joint: {default: 0, kp: 16.7783, kd: 1.06814}

models:
  - file: policy.onnx
    inputs:
      actor_obs:
        terms:
          - {term: last_action}
          - {term: angular_velocity, scale: 0.25}
          - {term: velocity_command, select: [2, 0, 1]}  # wz, vx, vy
          - term: gait_clock
            params: &clock {period: 1, start: 1, offsets: [0, 0.5], restart: 0}
            select: [2, 3]  # cos L, cos R
            standing: -1
          - {term: joint_pos_rel}
          - {term: joint_vel, scale: 0.05}
          - {term: projected_gravity}
          - {term: gait_clock, params: *clock, select: [0, 1], standing: 0}  # sin L, sin R

actions:
  - {target: position, scale: 0.25, raw_clip: [-100, 100]}

command:
  limits: [[-1, 1], [-1, 1], [-1, 1]]
  standing_below: 0.01
  norm_groups: [[0, 1], [2]]  # the speed and the turning rate must each be under it
