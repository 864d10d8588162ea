# Unitree G1 with 23 joints. It keeps the motor slots of the 29-joint robot, with gaps.
# Ranges and effort limits are those of g1_23dof_rev_1_0.urdf.
name: g1_23dof
unitree:
  family: hg
  base_link: pelvis
  mode_machine: [4, 1, 10]
  variants:
    1: hip gears 14.3 (pitch) and 14.5 (roll)
    4: hip gears 14.3 (pitch) and 22.5 (roll)
    10: hip gears 22.5 (pitch) and 22.5 (roll)
damping_kd: 8
joints:
  left_hip_pitch_joint: {slot: 0, range: [-2.5307, 2.8798], effort: 88}
  left_hip_roll_joint: {slot: 1, range: [-0.5236, 2.9671], effort: 139}
  left_hip_yaw_joint: {slot: 2, range: [-2.7576, 2.7576], effort: 88}
  left_knee_joint: {slot: 3, range: [-0.087267, 2.8798], effort: 139}
  left_ankle_pitch_joint: {slot: 4, range: [-0.87267, 0.5236], effort: 35}
  left_ankle_roll_joint: {slot: 5, range: [-0.2618, 0.2618], effort: 35}
  right_hip_pitch_joint: {slot: 6, range: [-2.5307, 2.8798], effort: 88}
  right_hip_roll_joint: {slot: 7, range: [-2.9671, 0.5236], effort: 139}
  right_hip_yaw_joint: {slot: 8, range: [-2.7576, 2.7576], effort: 88}
  right_knee_joint: {slot: 9, range: [-0.087267, 2.8798], effort: 139}
  right_ankle_pitch_joint: {slot: 10, range: [-0.87267, 0.5236], effort: 35}
  right_ankle_roll_joint: {slot: 11, range: [-0.2618, 0.2618], effort: 35}
  waist_yaw_joint: {slot: 12, range: [-2.618, 2.618], effort: 88}
  left_shoulder_pitch_joint: {slot: 15, range: [-3.0892, 2.6704], effort: 25}
  left_shoulder_roll_joint: {slot: 16, range: [-1.5882, 2.2515], effort: 25}
  left_shoulder_yaw_joint: {slot: 17, range: [-2.618, 2.618], effort: 25}
  left_elbow_joint: {slot: 18, range: [-1.0472, 2.0944], effort: 25}
  left_wrist_roll_joint: {slot: 19, range: [-1.97222, 1.97222], effort: 25}
  right_shoulder_pitch_joint: {slot: 22, range: [-3.0892, 2.6704], effort: 25}
  right_shoulder_roll_joint: {slot: 23, range: [-2.2515, 1.5882], effort: 25}
  right_shoulder_yaw_joint: {slot: 24, range: [-2.618, 2.618], effort: 25}
  right_elbow_joint: {slot: 25, range: [-1.0472, 2.0944], effort: 25}
  right_wrist_roll_joint: {slot: 26, range: [-1.97222, 1.97222], effort: 25}
