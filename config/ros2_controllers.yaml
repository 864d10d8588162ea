# Example controllers for the demo quadruped, on hardware that exports `kp` and `kd` for each joint.
# This file is the controller manager's. ros2_control.launch.py reads the joint order from it.
controller_manager:
  ros__parameters:
    update_rate: 500
    # True by default from Kilted on. It clamps targets to the URDF's limits and deactivates a controller once a
    # joint is 0.0087 rad past one, and healthy policies go past them.
    enforce_command_limits: false
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    imu_broadcaster:
      type: imu_sensor_broadcaster/IMUSensorBroadcaster
    position_controller:
      type: forward_command_controller/ForwardCommandController
    kp_controller:
      type: forward_command_controller/ForwardCommandController
    kd_controller:
      type: forward_command_controller/ForwardCommandController

imu_broadcaster:
  ros__parameters:
    sensor_name: imu
    frame_id: imu_link

position_controller:
  ros__parameters:
    interface_name: position
    joints: [
      FL_hip_joint, FL_thigh_joint, FL_calf_joint,
      FR_hip_joint, FR_thigh_joint, FR_calf_joint,
      RL_hip_joint, RL_thigh_joint, RL_calf_joint,
      RR_hip_joint, RR_thigh_joint, RR_calf_joint]

# The gain interfaces' names vary by vendor. ROS parameter files have no anchors, so the list is repeated.
kp_controller:
  ros__parameters:
    interface_name: kp
    joints: [
      FL_hip_joint, FL_thigh_joint, FL_calf_joint,
      FR_hip_joint, FR_thigh_joint, FR_calf_joint,
      RL_hip_joint, RL_thigh_joint, RL_calf_joint,
      RR_hip_joint, RR_thigh_joint, RR_calf_joint]

kd_controller:
  ros__parameters:
    interface_name: kd
    joints: [
      FL_hip_joint, FL_thigh_joint, FL_calf_joint,
      FR_hip_joint, FR_thigh_joint, FR_calf_joint,
      RL_hip_joint, RL_thigh_joint, RL_calf_joint,
      RR_hip_joint, RR_thigh_joint, RR_calf_joint]
