# MuJoCo Playground's Apollo joystick policy: a clock that speeds up with the command, and shows a fixed phase
# while standing. Its IMU is on the torso. It does not stand reliably: at a zero command it may fall.
#
#   policy-export apollo_policy.onnx --config examples/playground_apollo/policy.yaml --robot apollo.xml -o apollo
format: 1
rate: 50  # Hz

# `default` is the keyframe `knees_bent`.
joints:
  torso_yaw: {default: 0, kp: 200, kd: 20}
  torso_roll: {default: 0, kp: 200, kd: 20}
  torso_pitch: {default: 0, kp: 200, kd: 20}
  neck_yaw: {default: 0, kp: 20, kd: 5}
  neck_roll: {default: 0, kp: 20, kd: 5}
  neck_pitch: {default: 0, kp: 20, kd: 5}
  l_shoulder_aa: {default: 0.2, kp: 50, kd: 5}
  l_shoulder_ie: {default: 0, kp: 50, kd: 5}
  l_shoulder_fe: {default: 0.1, kp: 50, kd: 5}
  l_elbow_fe: {default: -0.4, kp: 20, kd: 2}
  l_wrist_roll: {default: 0, kp: 20, kd: 2}
  l_wrist_yaw: {default: 0, kp: 20, kd: 2}
  l_wrist_pitch: {default: 0, kp: 20, kd: 2}
  r_shoulder_aa: {default: -0.2, kp: 50, kd: 5}
  r_shoulder_ie: {default: 0, kp: 50, kd: 5}
  r_shoulder_fe: {default: 0.1, kp: 50, kd: 5}
  r_elbow_fe: {default: -0.4, kp: 20, kd: 2}
  r_wrist_roll: {default: 0, kp: 20, kd: 2}
  r_wrist_yaw: {default: 0, kp: 20, kd: 2}
  r_wrist_pitch: {default: 0, kp: 20, kd: 2}
  l_hip_ie: {default: 0.08, kp: 200, kd: 20}
  l_hip_aa: {default: 0.1, kp: 200, kd: 20}
  l_hip_fe: {default: -0.477, kp: 200, kd: 20}
  l_knee_fe: {default: 1.033, kp: 200, kd: 20}
  l_ankle_ie: {default: -0.03, kp: 50, kd: 5}
  l_ankle_pd: {default: -0.537, kp: 50, kd: 5}
  r_hip_ie: {default: -0.08, kp: 200, kd: 20}
  r_hip_aa: {default: -0.1, kp: 200, kd: 20}
  r_hip_fe: {default: -0.477, kp: 200, kd: 20}
  r_knee_fe: {default: 1.033, kp: 200, kd: 20}
  r_ankle_ie: {default: 0.03, kp: 50, kd: 5}
  r_ankle_pd: {default: -0.537, kp: 50, kd: 5}

models:
  - file: policy.onnx
    inputs:
      obs:
        terms:
          - {term: linear_velocity}
          - {term: angular_velocity}
          - {term: projected_gravity}
          - {term: velocity_command}
          - {term: joint_pos_rel}
          - {term: joint_vel}
          - {term: last_action}
          - term: gait_clock
            params: {frequency: 1.25, frequency_gain: 0.33333333, max_frequency: 1.75, offsets: [0, 0.5]}
            select: [2, 3, 0, 1]      # cos L, cos R, sin L, sin R
            standing: [-1, -1, 0, 0]  # the phase pi for both feet; the clock runs on underneath

actions:
  - {target: position, scale: 0.5}

command:
  standing_below: 0.01
