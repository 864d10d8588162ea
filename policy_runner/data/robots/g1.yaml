# Unitree G1 with 29 joints. Ranges and effort limits are those of g1_29dof_rev_1_0.urdf.
# The efforts are those of mode_machine 5. A hip motor gives 88 N m with a gear of 14.3 or 14.5, and 139 with 22.5.
# The wrists' pitch and yaw give 5 N m, and 13.4 with the 5010 motors. All variants share these slots and ranges.
name: g1
unitree:
  family: hg
  base_link: pelvis
  mode_machine: [5, 2, 11, 13, 15]
  variants:
    2: hip gears 14.3 (pitch) and 14.5 (roll)
    5: hip gears 14.3 (pitch) and 22.5 (roll)
    11: hip gears 22.5 (pitch) and 22.5 (roll)
    13: hip gears 14.3 (pitch) and 22.5 (roll), 5010 wrist motors
    15: hip gears 22.5 (pitch) and 22.5 (roll), 5010 wrist motors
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
  waist_roll_joint: {slot: 13, range: [-0.52, 0.52], effort: 35}
  waist_pitch_joint: {slot: 14, range: [-0.52, 0.52], effort: 35}
  left_shoulder_pitch_joint: {slot: 15, range: [-3.0892, 2.6704], effort: 25}
  left_shoulder_roll_joint: {slot: 16, range: [-1.5882, 2.2515], effort: 25}
  left_shoulder_yaw_joint: {slot: 17, range: [-2.618, 2.618], effort: 25}
  left_elbow_joint: {slot: 18, range: [-1.0472, 2.0944], effort: 25}
  left_wrist_roll_joint: {slot: 19, range: [-1.97222, 1.97222], effort: 25}
  left_wrist_pitch_joint: {slot: 20, range: [-1.61443, 1.61443], effort: 5}
  left_wrist_yaw_joint: {slot: 21, range: [-1.61443, 1.61443], effort: 5}
  right_shoulder_pitch_joint: {slot: 22, range: [-3.0892, 2.6704], effort: 25}
  right_shoulder_roll_joint: {slot: 23, range: [-2.2515, 1.5882], effort: 25}
  right_shoulder_yaw_joint: {slot: 24, range: [-2.618, 2.618], effort: 25}
  right_elbow_joint: {slot: 25, range: [-1.0472, 2.0944], effort: 25}
  right_wrist_roll_joint: {slot: 26, range: [-1.97222, 1.97222], effort: 25}
  right_wrist_pitch_joint: {slot: 27, range: [-1.61443, 1.61443], effort: 5}
  right_wrist_yaw_joint: {slot: 28, range: [-1.61443, 1.61443], effort: 5}
isaaclab_order: [
  left_hip_pitch_joint, right_hip_pitch_joint, waist_yaw_joint, left_hip_roll_joint, right_hip_roll_joint,
  waist_roll_joint, left_hip_yaw_joint, right_hip_yaw_joint, waist_pitch_joint, left_knee_joint,
  right_knee_joint, left_shoulder_pitch_joint, right_shoulder_pitch_joint, left_ankle_pitch_joint,
  right_ankle_pitch_joint, left_shoulder_roll_joint, right_shoulder_roll_joint, left_ankle_roll_joint,
  right_ankle_roll_joint, left_shoulder_yaw_joint, right_shoulder_yaw_joint, left_elbow_joint,
  right_elbow_joint, left_wrist_roll_joint, right_wrist_roll_joint, left_wrist_pitch_joint,
  right_wrist_pitch_joint, left_wrist_yaw_joint, right_wrist_yaw_joint,
]
