# What SONIC's files leave unsaid: the Unitree G1 as it was trained, and the published releases.
robot: g1
rate: 50
token_step: 0.0625
# In the policy's order, which is Isaac Lab's. target = default + scale * action.
joints:
  left_hip_pitch_joint: {default: -0.312, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  right_hip_pitch_joint: {default: -0.312, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  waist_yaw_joint: {default: 0, kp: 40.179238, kd: 2.557890, scale: 0.547546}
  left_hip_roll_joint: {default: 0, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  right_hip_roll_joint: {default: 0, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  waist_roll_joint: {default: 0, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  left_hip_yaw_joint: {default: 0, kp: 40.179238, kd: 2.557890, scale: 0.547546}
  right_hip_yaw_joint: {default: 0, kp: 40.179238, kd: 2.557890, scale: 0.547546}
  waist_pitch_joint: {default: 0, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  left_knee_joint: {default: 0.669, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  right_knee_joint: {default: 0.669, kp: 99.098428, kd: 6.308802, scale: 0.350661}
  left_shoulder_pitch_joint: {default: 0.2, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  right_shoulder_pitch_joint: {default: 0.2, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  left_ankle_pitch_joint: {default: -0.363, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  right_ankle_pitch_joint: {default: -0.363, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  left_shoulder_roll_joint: {default: 0.2, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  right_shoulder_roll_joint: {default: -0.2, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  left_ankle_roll_joint: {default: 0, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  right_ankle_roll_joint: {default: 0, kp: 28.501246, kd: 1.814446, scale: 0.438577}
  left_shoulder_yaw_joint: {default: 0, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  right_shoulder_yaw_joint: {default: 0, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  left_elbow_joint: {default: 0.6, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  right_elbow_joint: {default: 0.6, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  left_wrist_roll_joint: {default: 0, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  right_wrist_roll_joint: {default: 0, kp: 14.250623, kd: 0.907223, scale: 0.438577}
  left_wrist_pitch_joint: {default: 0, kp: 16.778327, kd: 1.068142, scale: 0.074501}
  right_wrist_pitch_joint: {default: 0, kp: 16.778327, kd: 1.068142, scale: 0.074501}
  left_wrist_yaw_joint: {default: 0, kp: 16.778327, kd: 1.068142, scale: 0.074501}
  right_wrist_yaw_joint: {default: 0, kp: 16.778327, kd: 1.068142, scale: 0.074501}
groups:
  lowerbody: [
    left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint, left_knee_joint, left_ankle_pitch_joint,
    left_ankle_roll_joint, right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint, right_knee_joint,
    right_ankle_pitch_joint, right_ankle_roll_joint,
  ]
  wrists: [
    left_wrist_roll_joint, right_wrist_roll_joint, left_wrist_pitch_joint, right_wrist_pitch_joint,
    left_wrist_yaw_joint, right_wrist_yaw_joint,
  ]
height: 0.76
# The left hand, the right hand and the head.
points:
  - joint: left_wrist_yaw_joint
    offset: [0.18, -0.025, 0]
    position: [0.0903, 0.1615, -0.2411]
    orientation: [0.3145, 0.5533, -0.2506, 0.7295]
  - joint: right_wrist_yaw_joint
    offset: [0.18, 0.025, 0]
    position: [0.1280, -0.1522, -0.2461]
    orientation: [-0.2639, 0.5395, 0.3217, 0.7320]
  - joint: waist_pitch_joint
    offset: [0, 0, 0.35]
    position: [0.0241, -0.0081, 0.4028]
    orientation: [0.011, 0.0402, -0.0002, 0.9991]
# How the SHA-256 of each file begins. Those of the models are as others reported them.
releases:
  default:
    model_encoder.onnx: "013ab0287236aa27"
    model_decoder.onnx: "c7241a123eaa36b5"
    observation_config.yaml: "466d05947c78af6c"
  v1.1:
    model_encoder.onnx: "fb97de22819b2057"
    model_decoder.onnx: "34bae8570d4a4421"
    observation_config.yaml: "4a67713b310932e5"
  low_latency:
    model_encoder.onnx: "60be43157f57d812"
    model_decoder.onnx: "c4ac2e74045e7cbf"
    observation_config.yaml: "582b9a273a3d69fb"
