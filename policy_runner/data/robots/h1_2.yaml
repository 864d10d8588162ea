# Unitree H1-2. Ranges and effort limits are those of h1_2.urdf.
name: h1_2
unitree: {family: hg, base_link: pelvis, mode_machine: [6], imu_joint: torso_joint}
damping_kd: 8
joints:
  left_hip_yaw_joint: {slot: 0, range: [-0.43, 0.43], effort: 200}
  left_hip_pitch_joint: {slot: 1, range: [-3.14, 2.5], effort: 200}
  left_hip_roll_joint: {slot: 2, range: [-0.43, 3.14], effort: 200}
  left_knee_joint: {slot: 3, range: [-0.12, 2.19], effort: 300}
  left_ankle_pitch_joint: {slot: 4, range: [-0.897334, 0.523598], effort: 60}
  left_ankle_roll_joint: {slot: 5, range: [-0.261799, 0.261799], effort: 40}
  right_hip_yaw_joint: {slot: 6, range: [-0.43, 0.43], effort: 200}
  right_hip_pitch_joint: {slot: 7, range: [-3.14, 2.5], effort: 200}
  right_hip_roll_joint: {slot: 8, range: [-3.14, 0.43], effort: 200}
  right_knee_joint: {slot: 9, range: [-0.12, 2.19], effort: 300}
  right_ankle_pitch_joint: {slot: 10, range: [-0.897334, 0.523598], effort: 60}
  right_ankle_roll_joint: {slot: 11, range: [-0.261799, 0.261799], effort: 40}
  torso_joint: {slot: 12, range: [-2.35, 2.35], effort: 200}
  left_shoulder_pitch_joint: {slot: 13, range: [-3.14, 1.57], effort: 40}
  left_shoulder_roll_joint: {slot: 14, range: [-0.38, 3.4], effort: 40}
  left_shoulder_yaw_joint: {slot: 15, range: [-2.66, 3.01], effort: 18}
  left_elbow_joint: {slot: 16, range: [-0.95, 3.18], effort: 18, aliases: [left_elbow_pitch_joint]}
  left_wrist_roll_joint: {slot: 17, range: [-3.01, 2.75], effort: 19, aliases: [left_elbow_roll_joint]}
  left_wrist_pitch_joint: {slot: 18, range: [-0.4625, 0.4625], effort: 19}
  left_wrist_yaw_joint: {slot: 19, range: [-1.27, 1.27], effort: 19}
  right_shoulder_pitch_joint: {slot: 20, range: [-3.14, 1.57], effort: 40}
  right_shoulder_roll_joint: {slot: 21, range: [-3.4, 0.38], effort: 40}
  right_shoulder_yaw_joint: {slot: 22, range: [-3.01, 2.66], effort: 18}
  right_elbow_joint: {slot: 23, range: [-0.95, 3.18], effort: 18, aliases: [right_elbow_pitch_joint]}
  right_wrist_roll_joint: {slot: 24, range: [-2.75, 3.01], effort: 19, aliases: [right_elbow_roll_joint]}
  right_wrist_pitch_joint: {slot: 25, range: [-0.4625, 0.4625], effort: 19}
  right_wrist_yaw_joint: {slot: 26, range: [-1.27, 1.27], effort: 19}
