format: 1
rate: 50
joints:
  hip:
    default: 0.1
    kp: 20
    kd: 0.5
    range:
    - -2
    - 2
    stand_kp: 60
    stand_kd: 3
    damping_kd: 4
  knee:
    default: 0.5
    kp: 20
    kd: 0.5
    range:
    - -2
    - 2
    stand_kp: 60
    stand_kd: 3
    damping_kd: 4
  ankle:
    default: -0.3
    kp: 20
    kd: 0.5
    range:
    - -2
    - 2
    stand_kp: 60
    stand_kd: 3
    damping_kd: 4
models:
- file: policy.onnx
  inputs:
    obs:
      terms:
      - term: joint_pos
actions:
- target: relative_position
  scale: 0.5
chunk:
  horizon: 3
  blend: 1
