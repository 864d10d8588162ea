# The contract. Training reads it (environment.py) and so does policy-export, so no number is typed twice.
format: 1
rate: 50

joints:
  FL_hip_joint: {default: 0.0, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0.0, range: [-1.0472, 1.0472]}
  FL_thigh_joint: {default: 0.8, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36, range: [-1.5708, 3.4907]}
  FL_calf_joint: {default: -1.5, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65, range: [-2.7227, -0.83776]}
  FR_hip_joint: {default: 0.0, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0.0, range: [-1.0472, 1.0472]}
  FR_thigh_joint: {default: 0.8, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36, range: [-1.5708, 3.4907]}
  FR_calf_joint: {default: -1.5, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65, range: [-2.7227, -0.83776]}
  RL_hip_joint: {default: 0.0, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0.0, range: [-1.0472, 1.0472]}
  RL_thigh_joint: {default: 0.8, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36, range: [-0.5236, 4.5379]}
  RL_calf_joint: {default: -1.5, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65, range: [-2.7227, -0.83776]}
  RR_hip_joint: {default: 0.0, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 0.0, range: [-1.0472, 1.0472]}
  RR_thigh_joint: {default: 0.8, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: 1.36, range: [-0.5236, 4.5379]}
  RR_calf_joint: {default: -1.5, kp: 40, kd: 1.0, stand_kp: 60, stand_kd: 5, damping_kd: 3, lie: -2.65, range: [-2.7227, -0.83776]}

models:
  - file: policy.onnx
    inputs:
      obs:
        terms:  # each term's frames lie together, oldest first
          - {term: angular_velocity, history: {length: 4}}
          - {term: projected_gravity, history: {length: 4}}
          - {term: joint_pos_rel, history: {length: 4}}
          - {term: joint_vel, history: {length: 4}}
          - {term: last_action, history: {length: 4}}
          - {term: velocity_command}
          - {term: gait_clock, params: {period: 0.44}}

actions:
  - {target: position, scale: 0.25}

command:
  limits: [[-1.0, 1.0], [-0.5, 0.5], [-1.0, 1.0]]  # forward and left in m/s, turn in rad/s
