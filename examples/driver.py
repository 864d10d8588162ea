"""A driver for a robot of your own, in plain rclpy. Replace `JOINTS` and `Hardware` with your robot's."""

import signal
import time

import numpy as np
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray

JOINTS = [f"{leg}_{part}_joint" for leg in ("FL", "FR", "RL", "RR") for part in ("hip", "thigh", "calf")]
PERIOD = 0.002  # s
TIMEOUT = 0.1  # s without a target, until the joints are damped
DAMPING_KD = 3.0  # N m s/rad


class Hardware:
    """A stand-in: the demo quadruped hung up level, each joint an inertia on a weak spring."""

    def __init__(self):
        self.rest = np.tile([0.0, 1.2, -2.2], 4)
        self.position, self.velocity = self.rest.copy(), np.zeros(len(JOINTS))

    def drive(self, position, velocity, effort, kp, kd):
        """Most motor controllers take these five, and run this law themselves."""
        torque = kp * (position - self.position) + kd * (velocity - self.velocity) + effort
        self.velocity += PERIOD * (torque + 3.0 * (self.rest - self.position)) / 0.05
        self.position += PERIOD * self.velocity


class Driver:
    def __init__(self, node):
        self.node, self.hardware = node, Hardware()
        self.targets, self.gains, self.heard = None, None, -np.inf
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(JointState, "joint_targets", self.hear_targets, 1)
        node.create_subscription(Float64MultiArray, "joint_gains", self.hear_gains, latched)
        self.joint_states = node.create_publisher(JointState, "joint_states", 1)
        self.imu = node.create_publisher(Imu, "imu", 1)
        node.create_timer(PERIOD, self.update)

    def hear_targets(self, message):
        rows = by_name(message.name, [*message.position, *message.velocity, *message.effort], 3)
        if rows is not None:  # a bad message counts as silence
            self.targets, self.heard = rows, time.monotonic()

    def hear_gains(self, message):
        names = message.layout.dim[-1].label.split(",") if message.layout.dim else []
        self.gains = by_name(names, message.data, 2)

    def update(self):
        if self.gains is None or time.monotonic() - self.heard > TIMEOUT:
            self.damp()
        else:
            self.hardware.drive(*self.targets, *self.gains)
        imu, state = Imu(), JointState(name=JOINTS)  # fill in the IMU's orientation and angular velocity
        state.position, state.velocity = self.hardware.position.tolist(), self.hardware.velocity.tolist()
        imu.header.stamp = state.header.stamp = self.node.get_clock().now().to_msg()
        self.imu.publish(imu)
        self.joint_states.publish(state)  # last, because it wakes the policy

    def damp(self):
        self.hardware.drive(0.0, 0.0, 0.0, kp=0.0, kd=DAMPING_KD)


def by_name(names, values, rows):
    """[rows, J] in the order of JOINTS, or None if a value is missing or not finite."""
    if not set(JOINTS) <= set(names) or len(values) != rows * len(names) or not np.isfinite(values).all():
        return None
    return np.reshape(values, (rows, -1))[:, [names.index(name) for name in JOINTS]]


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # its own can end `spin` in an error
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a lost SSH session must damp too
        signal.signal(number, signal.default_int_handler)
    driver = Driver(rclpy.create_node("driver"))
    try:
        rclpy.spin(driver.node)
    except KeyboardInterrupt:
        pass
    finally:
        driver.damp()
