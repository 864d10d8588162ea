# MuJoCo Playground's LEAP hand turns a cube: each action is added to the previous target, which the policy sees.
# Your own node measures the cube, and publishes the two inputs.
#
#   policy-export leap_reorient_policy.onnx --config examples/playground_leap/policy.yaml -o leap
format: 1
rate: 20  # Hz

# `default` is the keyframe `home`, where the targets start.
joints:
  if_mcp: {default: 0.8, kp: 3, kd: 0.2, range: [-0.314, 2.23], effort_limit: 0.2196}
  if_rot: {default: 0, kp: 3, kd: 0.2, range: [-1.047, 1.047], effort_limit: 0.2196}
  if_pip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.506, 1.885], effort_limit: 0.2196}
  if_dip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.366, 2.042], effort_limit: 0.2196}
  mf_mcp: {default: 0.8, kp: 3, kd: 0.2, range: [-0.314, 2.23], effort_limit: 0.2196}
  mf_rot: {default: 0, kp: 3, kd: 0.2, range: [-1.047, 1.047], effort_limit: 0.2196}
  mf_pip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.506, 1.885], effort_limit: 0.2196}
  mf_dip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.366, 2.042], effort_limit: 0.2196}
  rf_mcp: {default: 0.8, kp: 3, kd: 0.2, range: [-0.314, 2.23], effort_limit: 0.2196}
  rf_rot: {default: 0, kp: 3, kd: 0.2, range: [-1.047, 1.047], effort_limit: 0.2196}
  rf_pip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.506, 1.885], effort_limit: 0.2196}
  rf_dip: {default: 0.8, kp: 3, kd: 0.2, range: [-0.366, 2.042], effort_limit: 0.2196}
  th_cmc: {default: 0.8, kp: 3, kd: 0.2, range: [-0.349, 2.094], effort_limit: 0.2196}
  th_axl: {default: 0.8, kp: 3, kd: 0.2, range: [-0.349, 2.094], effort_limit: 0.2196}
  th_mcp: {default: 0.8, kp: 3, kd: 0.2, range: [-0.47, 2.443], effort_limit: 0.2196}
  th_ipl: {default: 0, kp: 3, kd: 0.2, range: [-1.34, 1.88], effort_limit: 0.2196}

models:
  - file: policy.onnx
    inputs:
      obs:
        terms:
          - {term: joint_pos}
          - {term: target_error}
          - {term: input, params: {name: cube_pos_error}}
          - {term: input, params: {name: cube_ori_error}}
          - {term: last_action}

actions:
  - target: accumulated_position
    scale: 0.5
    clip:
      if_mcp: [-0.314, 2.23]
      if_rot: [-1.047, 1.047]
      if_pip: [-0.506, 1.885]
      if_dip: [-0.366, 2.042]
      mf_mcp: [-0.314, 2.23]
      mf_rot: [-1.047, 1.047]
      mf_pip: [-0.506, 1.885]
      mf_dip: [-0.366, 2.042]
      rf_mcp: [-0.314, 2.23]
      rf_rot: [-1.047, 1.047]
      rf_pip: [-0.506, 1.885]
      rf_dip: [-0.366, 2.042]
      th_cmc: [-0.349, 2.094]
      th_axl: [-0.349, 2.094]
      th_mcp: [-0.47, 2.443]
      th_ipl: [-1.34, 1.88]

inputs:
  cube_pos_error: {size: 3}  # the palm's position less the cube's, m
  cube_ori_error: {size: 6}  # the last two rows of R(cube) transpose(R(goal))
