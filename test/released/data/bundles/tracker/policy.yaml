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
      - term: reference_joint_pos
      - term: reference_joint_vel
      - term: reference_orientation
      - term: reference_phase
actions:
- target: position
  scale: 0.25
reference:
  clips:
    plain:
      file: clips/plain.csv
      rate: 50
      joints: &id001
      - hip
      - knee
      - ankle
    excel_utf8:
      file: clips/excel_utf8.csv
      rate: 50
      joints: *id001
    excel_unicode:
      file: clips/excel_unicode.csv
      rate: 50
      joints: *id001
    excel_german:
      file: clips/excel_german.csv
      rate: 50
      joints: *id001
    savetxt:
      file: clips/savetxt.csv
      rate: 50
      joints: *id001
    old_mac:
      file: clips/old_mac.csv
      rate: 50
      joints: *id001
  blend_time: 0.06
