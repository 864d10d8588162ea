# Unitree H1. Ranges and effort limits are those of h1.urdf. Slot 9 is unused.
# Isaac Lab spells the names without `_joint`.
name: h1
unitree: {family: go, base_link: pelvis, imu_joint: torso_joint}
damping_kd: 8
joints:
  left_hip_yaw_joint: {slot: 7, range: [-0.43, 0.43], effort: 200, mode: 0x0A, aliases: [left_hip_yaw]}
  left_hip_roll_joint: {slot: 3, range: [-0.43, 0.43], effort: 200, mode: 0x0A, aliases: [left_hip_roll]}
  left_hip_pitch_joint: {slot: 4, range: [-3.14, 2.53], effort: 200, mode: 0x0A, aliases: [left_hip_pitch]}
  left_knee_joint: {slot: 5, range: [-0.26, 2.05], effort: 300, mode: 0x0A, aliases: [left_knee]}
  left_ankle_joint: {slot: 10, range: [-0.87, 0.52], effort: 40, aliases: [left_ankle]}
  right_hip_yaw_joint: {slot: 8, range: [-0.43, 0.43], effort: 200, mode: 0x0A, aliases: [right_hip_yaw]}
  right_hip_roll_joint: {slot: 0, range: [-0.43, 0.43], effort: 200, mode: 0x0A, aliases: [right_hip_roll]}
  right_hip_pitch_joint: {slot: 1, range: [-3.14, 2.53], effort: 200, mode: 0x0A, aliases: [right_hip_pitch]}
  right_knee_joint: {slot: 2, range: [-0.26, 2.05], effort: 300, mode: 0x0A, aliases: [right_knee]}
  right_ankle_joint: {slot: 11, range: [-0.87, 0.52], effort: 40, aliases: [right_ankle]}
  torso_joint: {slot: 6, range: [-2.35, 2.35], effort: 200, mode: 0x0A, aliases: [torso]}
  left_shoulder_pitch_joint: {slot: 16, range: [-2.87, 2.87], effort: 40, aliases: [left_shoulder_pitch]}
  left_shoulder_roll_joint: {slot: 17, range: [-0.34, 3.11], effort: 40, aliases: [left_shoulder_roll]}
  left_shoulder_yaw_joint: {slot: 18, range: [-1.3, 4.45], effort: 18, aliases: [left_shoulder_yaw]}
  left_elbow_joint: {slot: 19, range: [-1.25, 2.61], effort: 18, aliases: [left_elbow]}
  right_shoulder_pitch_joint: {slot: 12, range: [-2.87, 2.87], effort: 40, aliases: [right_shoulder_pitch]}
  right_shoulder_roll_joint: {slot: 13, range: [-3.11, 0.34], effort: 40, aliases: [right_shoulder_roll]}
  right_shoulder_yaw_joint: {slot: 14, range: [-4.45, 1.3], effort: 18, aliases: [right_shoulder_yaw]}
  right_elbow_joint: {slot: 15, range: [-1.25, 2.61], effort: 18, aliases: [right_elbow]}
isaaclab_order: [
  left_hip_yaw_joint, right_hip_yaw_joint, torso_joint, left_hip_roll_joint, right_hip_roll_joint,
  left_shoulder_pitch_joint, right_shoulder_pitch_joint, left_hip_pitch_joint, right_hip_pitch_joint,
  left_shoulder_roll_joint, right_shoulder_roll_joint, left_knee_joint, right_knee_joint,
  left_shoulder_yaw_joint, right_shoulder_yaw_joint, left_ankle_joint, right_ankle_joint, left_elbow_joint,
  right_elbow_joint,
]
