rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1080000000
  duration:
    nanoseconds: 2100000000
  message_count: 538
  topics_with_message_count:
  - topic_metadata:
      name: /policy_runner/recording
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 1
  - topic_metadata:
      name: /joint_states
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 106
  - topic_metadata:
      name: /imu
      type: sensor_msgs/msg/Imu
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 106
  - topic_metadata:
      name: /odom
      type: nav_msgs/msg/Odometry
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 106
  - topic_metadata:
      name: /joint_gains
      type: std_msgs/msg/Float64MultiArray
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 4
  - topic_metadata:
      name: /joint_targets
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 106
  - topic_metadata:
      name: /policy_runner/mode
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 2
  - topic_metadata:
      name: /policy_runner/fault
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 1
  - topic_metadata:
      name: /policy_runner/frames
      type: std_msgs/msg/UInt8MultiArray
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 106
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - frozen_joints_0.mcap
  files:
  - path: frozen_joints_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1080000000
    duration:
      nanoseconds: 2100000000
    message_count: 538
