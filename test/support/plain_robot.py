"""A robot at rest with no timeout of its own, as a process. It prints each change of its stiffness and each fault."""

import signal
import sys

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray, String


def main(names):
    signal.alarm(120)
    rclpy.init(args=[])
    node, last = rclpy.create_node("robot"), {}

    def say(what, value):
        if last.get(what) != value:
            last[what] = value
            print(what, value, flush=True)

    def sense():
        joints.publish(JointState(name=names, position=[0.0] * len(names), velocity=[0.0] * len(names)))
        imu.publish(Imu())

    joints, imu = node.create_publisher(JointState, "joint_states", 1), node.create_publisher(Imu, "imu", 1)
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(
        Float64MultiArray, "joint_gains", lambda gains: say("kp", gains.data[0]), latched
    )
    node.create_subscription(String, "policy_runner/fault", lambda fault: say("fault", fault.data), latched)
    node.create_timer(0.02, sense)
    rclpy.spin(node)


if __name__ == "__main__":
    main(sys.argv[1:])
