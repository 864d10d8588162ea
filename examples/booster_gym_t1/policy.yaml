# Booster Gym's T1 walking policy: a rate-limited command, and a clock that reads zero while standing.
# Booster's own program differs in three ways. It shows the phase 0 on the first step after a stop, it filters the
# targets at 500 Hz, and it drives the parallel ankles by torque. The last two are a driver's job.
#
#   policy-export T1.pt --config examples/booster_gym_t1/policy.yaml --robot t1.xml -o t1
format: 1
rate: 50  # Hz

# The legs only. A real T1 also has a head, arms and a waist to hold.
joints:
  Left_Hip_Pitch: {default: -0.2, kp: 200, kd: 5}
  Left_Hip_Roll: {default: 0, kp: 200, kd: 5}
  Left_Hip_Yaw: {default: 0, kp: 200, kd: 5}
  Left_Knee_Pitch: {default: 0.4, kp: 200, kd: 5}
  Left_Ankle_Pitch: {default: -0.25, kp: 50, kd: 3}
  Left_Ankle_Roll: {default: 0, kp: 50, kd: 3}
  Right_Hip_Pitch: {default: -0.2, kp: 200, kd: 5}
  Right_Hip_Roll: {default: 0, kp: 200, kd: 5}
  Right_Hip_Yaw: {default: 0, kp: 200, kd: 5}
  Right_Knee_Pitch: {default: 0.4, kp: 200, kd: 5}
  Right_Ankle_Pitch: {default: -0.25, kp: 50, kd: 3}
  Right_Ankle_Roll: {default: 0, kp: 50, kd: 3}

models:
  - file: policy.onnx
    inputs:
      obs:
        terms:
          - {term: projected_gravity}
          - {term: angular_velocity}
          - {term: velocity_command, standing: 0}
          - {term: gait_clock, params: {period: 1}, select: [1, 0], standing: 0}  # cos, sin
          - {term: joint_pos_rel}
          - {term: joint_vel, scale: 0.1}
          - {term: last_action}

actions:
  - {target: position, scale: 1, raw_clip: [-1, 1]}

command:
  rate_limit: 1  # 0.02 a step
  standing_below: 1.0e-5
