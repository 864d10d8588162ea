# MuJoCo Playground's G1 joystick policy: a phase for each foot, with the cosines first.
#
#   policy-export g1_policy.onnx --config examples/playground_g1/policy.yaml --robot g1.xml -o g1
format: 1
rate: 50  # Hz

# Training used position servos on joints with passive damping, so that damping is kd.
joints:
  left_hip_pitch_joint: {default: -0.312, kp: 75, kd: 2}
  left_hip_roll_joint: {default: 0, kp: 75, kd: 2}
  left_hip_yaw_joint: {default: 0, kp: 75, kd: 2}
  left_knee_joint: {default: 0.669, kp: 75, kd: 2}
  left_ankle_pitch_joint: {default: -0.363, kp: 20, kd: 1}
  left_ankle_roll_joint: {default: 0, kp: 2, kd: 0.2}
  right_hip_pitch_joint: {default: -0.312, kp: 75, kd: 2}
  right_hip_roll_joint: {default: 0, kp: 75, kd: 2}
  right_hip_yaw_joint: {default: 0, kp: 75, kd: 2}
  right_knee_joint: {default: 0.669, kp: 75, kd: 2}
  right_ankle_pitch_joint: {default: -0.363, kp: 20, kd: 1}
  right_ankle_roll_joint: {default: 0, kp: 2, kd: 0.2}
  waist_yaw_joint: {default: 0, kp: 75, kd: 2}
  waist_roll_joint: {default: 0, kp: 75, kd: 2}
  waist_pitch_joint: {default: 0.073, kp: 75, kd: 2}
  left_shoulder_pitch_joint: {default: 0.2, kp: 75, kd: 2}
  left_shoulder_roll_joint: {default: 0.2, kp: 75, kd: 2}
  left_shoulder_yaw_joint: {default: 0, kp: 75, kd: 2}
  left_elbow_joint: {default: 0.6, kp: 75, kd: 2}
  left_wrist_roll_joint: {default: 0, kp: 2, kd: 0.2}
  left_wrist_pitch_joint: {default: 0, kp: 2, kd: 0.2}
  left_wrist_yaw_joint: {default: 0, kp: 2, kd: 0.2}
  right_shoulder_pitch_joint: {default: 0.2, kp: 75, kd: 2}
  right_shoulder_roll_joint: {default: -0.2, kp: 75, kd: 2}
  right_shoulder_yaw_joint: {default: 0, kp: 75, kd: 2}
  right_elbow_joint: {default: 0.6, kp: 75, kd: 2}
  right_wrist_roll_joint: {default: 0, kp: 2, kd: 0.2}
  right_wrist_pitch_joint: {default: 0, kp: 2, kd: 0.2}
  right_wrist_yaw_joint: {default: 0, kp: 2, kd: 0.2}

models:
  - file: policy.onnx
    inputs:
      obs:
        terms:
          - {term: linear_velocity}
          - {term: angular_velocity}
          - {term: projected_gravity}
          - {term: velocity_command}
          - {term: joint_pos_rel}
          - {term: joint_vel}
          - {term: last_action}
          - term: gait_clock
            params: {frequency: 1.5, offsets: [0, 0.5]}
            select: [2, 3, 0, 1]  # cos L, cos R, sin L, sin R

actions:
  - {target: position, scale: 0.5}
