# Unitree Go2-W. Ranges and effort limits are those of go2w_description.urdf.
name: go2w
unitree: {family: go, base_link: base}
damping_kd: 3
stand_kp: 60
stand_kd: 5
joints:
  FR_hip_joint: {slot: 0, range: [-1.0472, 1.0472], effort: 23.7, lie: 0}
  FR_thigh_joint: {slot: 1, range: [-1.5708, 3.4907], effort: 23.7, lie: 1.36}
  FR_calf_joint: {slot: 2, range: [-2.7227, -0.83776], effort: 35.55, lie: -2.65}
  FL_hip_joint: {slot: 3, range: [-1.0472, 1.0472], effort: 23.7, lie: 0}
  FL_thigh_joint: {slot: 4, range: [-1.5708, 3.4907], effort: 23.7, lie: 1.36}
  FL_calf_joint: {slot: 5, range: [-2.7227, -0.83776], effort: 35.55, lie: -2.65}
  RR_hip_joint: {slot: 6, range: [-1.0472, 1.0472], effort: 23.7, lie: 0}
  RR_thigh_joint: {slot: 7, range: [-0.5236, 4.5379], effort: 23.7, lie: 1.36}
  RR_calf_joint: {slot: 8, range: [-2.7227, -0.83776], effort: 35.55, lie: -2.65}
  RL_hip_joint: {slot: 9, range: [-1.0472, 1.0472], effort: 23.7, lie: 0}
  RL_thigh_joint: {slot: 10, range: [-0.5236, 4.5379], effort: 23.7, lie: 1.36}
  RL_calf_joint: {slot: 11, range: [-2.7227, -0.83776], effort: 35.55, lie: -2.65}
  FR_foot_joint: {slot: 12, effort: 23.7, wheel: true, aliases: [FR_wheel_joint]}
  FL_foot_joint: {slot: 13, effort: 23.7, wheel: true, aliases: [FL_wheel_joint]}
  RR_foot_joint: {slot: 14, effort: 23.7, wheel: true, aliases: [RR_wheel_joint]}
  RL_foot_joint: {slot: 15, effort: 23.7, wheel: true, aliases: [RL_wheel_joint]}
