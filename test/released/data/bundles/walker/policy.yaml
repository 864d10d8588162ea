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
      - term: angular_velocity
      - term: projected_gravity
      - term: velocity_command
      - term: joint_pos_rel
      - term: joint_vel
      - term: last_action
      - term: gait_clock
        params:
          period: 0.7
      history:
        length: 3
actions:
- target: position
  scale: 0.25
