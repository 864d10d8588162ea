# Gains at 20 °C, as a Windows editor saves them.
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
      - term: input
        params:
          name: goal
actions:
- target: position
  scale: 0.25
inputs:
  goal:
    size: 2
    timeout: 1.0
