# LimX's TRON1 point-foot policy: an encoder reads ten frames, and feeds the policy. Both files use the same
# tensor names. The export finds encoder.onnx beside policy.onnx.
#
#   policy-export policy.onnx --config examples/tron1_pointfoot/policy.yaml --robot tron1.xml -o tron1
format: 1
rate: 50  # Hz

# LimX's own program bounds each action so that the torque stays within 80 N m. Here that is the driver's job.
joints:
  abad_L_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}
  hip_L_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}
  knee_L_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}
  abad_R_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}
  hip_R_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}
  knee_R_Joint: {default: 0, kp: 42, kd: 3.5, effort_limit: 80}

models:
  - file: encoder.onnx
    inputs:
      mlp_input:
        history: {length: 10, layout: frame}
        terms:
          - {term: angular_velocity, scale: 0.25}
          - {term: projected_gravity}
          - {term: joint_pos_rel}
          - {term: joint_vel, scale: 0.05}
          - {term: last_action}
          - {term: gait_clock, params: {period: 0.5, start: 1}}
          - {term: constant, params: {value: [2, 0.5, 0.5, 0.1]}}
  - file: policy.onnx
    inputs:
      mlp_input:
        terms:
          - {term: model_output, params: {name: mlp_output}}  # the encoder's
          - {term: angular_velocity, scale: 0.25, clip: [-100, 100], scale_first: true}
          - {term: projected_gravity}
          - {term: joint_pos_rel, clip: [-100, 100]}
          - {term: joint_vel, scale: 0.05, clip: [-100, 100], scale_first: true}
          - {term: last_action, clip: [-100, 100]}
          - {term: gait_clock, params: {period: 0.5, start: 1}}
          - {term: constant, params: {value: [2, 0.5, 0.5, 0.1]}}
          - {term: velocity_command, scale: [1.5, 1, 0.5]}

actions:
  - {target: position, scale: 0.25, raw_clip: [-100, 100]}
