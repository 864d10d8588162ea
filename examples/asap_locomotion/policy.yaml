# ASAP's G1 walking policy: it drives the legs, and has a block of history in the middle of its input.
# ASAP takes the walking flag from an operator. Here any command that is not zero sets it.
#
#   policy-export model_6600.onnx --config examples/asap_locomotion/policy.yaml --robot g1.xml -o asap
format: 1
rate: 50  # Hz

# The waist and the arms are held at `default`, but observed relative to zero.
joints:
  left_hip_pitch_joint: {default: -0.1, kp: 100, kd: 2.5}
  left_hip_roll_joint: {default: 0, kp: 100, kd: 2.5}
  left_hip_yaw_joint: {default: 0, kp: 100, kd: 2.5}
  left_knee_joint: {default: 0.3, kp: 200, kd: 5}
  left_ankle_pitch_joint: {default: -0.2, kp: 20, kd: 0.2}
  left_ankle_roll_joint: {default: 0, kp: 20, kd: 0.1}
  right_hip_pitch_joint: {default: -0.1, kp: 100, kd: 2.5}
  right_hip_roll_joint: {default: 0, kp: 100, kd: 2.5}
  right_hip_yaw_joint: {default: 0, kp: 100, kd: 2.5}
  right_knee_joint: {default: 0.3, kp: 200, kd: 5}
  right_ankle_pitch_joint: {default: -0.2, kp: 20, kd: 0.2}
  right_ankle_roll_joint: {default: 0, kp: 20, kd: 0.1}
  waist_yaw_joint: {default: 0, kp: 400, kd: 5}
  waist_roll_joint: {default: 0, kp: 400, kd: 5}
  waist_pitch_joint: {default: 0, kp: 400, kd: 5}
  left_shoulder_pitch_joint: {default: 0, kp: 90, kd: 2}
  left_shoulder_roll_joint: {default: 0.3, kp: 60, kd: 1, observation_offset: 0}
  left_shoulder_yaw_joint: {default: 0, kp: 20, kd: 0.4}
  left_elbow_joint: {default: 1, kp: 60, kd: 1, observation_offset: 0}
  left_wrist_roll_joint: {default: 0, kp: 4, kd: 0.2}
  left_wrist_pitch_joint: {default: 0, kp: 4, kd: 0.2}
  left_wrist_yaw_joint: {default: 0, kp: 0, kd: 0.2}
  right_shoulder_pitch_joint: {default: 0, kp: 90, kd: 2}
  right_shoulder_roll_joint: {default: -0.3, kp: 60, kd: 1, observation_offset: 0}
  right_shoulder_yaw_joint: {default: 0, kp: 20, kd: 0.4}
  right_elbow_joint: {default: 1, kp: 60, kd: 1, observation_offset: 0}
  right_wrist_roll_joint: {default: 0, kp: 4, kd: 0.2}
  right_wrist_pitch_joint: {default: 0, kp: 4, kd: 0.2}
  right_wrist_yaw_joint: {default: 0, kp: 4, kd: 0.2}

models:
  - file: policy.onnx
    inputs:
      actor_obs:
        terms:
          - &action {term: last_action}
          - &gyro {term: angular_velocity, scale: 0.25}
          - &turn {term: velocity_command, select: [2]}
          - &height {term: constant, params: {value: 0.78}, scale: 2}
          - &speed {term: velocity_command, select: [0, 1]}
          - &flag {term: walking_flag}
          - &cosine {term: gait_clock, params: {period: 0.9}, select: [1], standing: 1}
          - &position {term: joint_pos_rel}
          - &velocity {term: joint_vel, scale: 0.05}
          # The four steps before this one, newest first, of every term.
          - {<<: *action, history: &past {ages: [1, 2, 3, 4], fill: zeros}}
          - {<<: *gyro, history: *past}
          - {<<: *turn, history: *past}
          - {<<: *height, history: *past}
          - {<<: *speed, history: *past}
          - {<<: *flag, history: *past}
          - {<<: *cosine, history: *past}
          - {<<: *position, history: *past}
          - {<<: *velocity, history: *past}
          - {term: projected_gravity, history: *past}
          - term: constant  # the pose of the waist and the arms
            params: &upper_body {value: [0, 0, 0, 0, 0.3, 0, 1, 0, 0, 0, 0, -0.3, 0, 1, 0, 0, 0]}
            history: *past
          - {term: gait_clock, params: {period: 0.9}, select: [0], standing: 0, history: *past}
          # This step again.
          - {term: projected_gravity}
          - {term: constant, params: *upper_body}
          - {term: gait_clock, params: {period: 0.9}, select: [0], standing: 0}

actions:
  - target: position
    scale: 0.25
    raw_clip: [-100, 100]
    joints: [
      left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint,
      left_knee_joint, left_ankle_pitch_joint, left_ankle_roll_joint,
      right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint,
      right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint,
    ]

command:
  standing_below: 1.0e-9
