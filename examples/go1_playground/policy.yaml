# MuJoCo Playground's Go1 joystick policy comes with no config: its numbers live in a Python program and
# an MJCF. This is their contract, written by hand. With go1_policy.onnx from that project:
#
#   policy-export go1_policy.onnx --config examples/go1_playground/policy.yaml --robot go1.xml -o go1
#
# The export checks it against the model, adds the joint ranges of go1.xml and records a self-test.
format: 1
rate: 50  # Hz

# In the order of the policy's vectors, which here is that of the MJCF. `default` is its `home` pose.
# Training used position servos of kp 35 on joints with a damping of 0.5, so that is kd.
joints:
  FR_hip_joint: {default: 0.1, kp: 35, kd: 0.5}
  FR_thigh_joint: {default: 0.9, kp: 35, kd: 0.5}
  FR_calf_joint: {default: -1.8, kp: 35, kd: 0.5}
  FL_hip_joint: {default: -0.1, kp: 35, kd: 0.5}
  FL_thigh_joint: {default: 0.9, kp: 35, kd: 0.5}
  FL_calf_joint: {default: -1.8, kp: 35, kd: 0.5}
  RR_hip_joint: {default: 0.1, kp: 35, kd: 0.5}
  RR_thigh_joint: {default: 0.9, kp: 35, kd: 0.5}
  RR_calf_joint: {default: -1.8, kp: 35, kd: 0.5}
  RL_hip_joint: {default: -0.1, kp: 35, kd: 0.5}
  RL_thigh_joint: {default: 0.9, kp: 35, kd: 0.5}
  RL_calf_joint: {default: -1.8, kp: 35, kd: 0.5}

# The normaliser is inside the model, so no term has a scale.
models:
  - file: policy.onnx
    inputs:
      obs:  # the model's own name for its input: 48 values
        terms:
          - {term: linear_velocity}    # 3; a real Go1 needs a state estimator for this
          - {term: angular_velocity}   # 3
          - {term: projected_gravity}  # 3
          - {term: joint_pos_rel}      # 12; position minus `default`
          - {term: joint_vel}          # 12
          - {term: last_action}        # 12
          - {term: velocity_command}   # 3; last, unlike in most policies

# target = default + 0.5 * action
actions:
  - {target: position, scale: 0.5}

# The ranges of training: vx and vy in m/s, wz in rad/s.
command:
  limits: [[-1.5, 1.5], [-0.8, 0.8], [-1.2, 1.2]]
