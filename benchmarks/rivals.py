"""The nodes that ours is measured against: `python rivals.py textbook|one-thread|minimal|floor BUNDLE`.

They serve the G1 velocity policy only, and have no guards.
"""

import os
import signal
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import rclpy
import yaml
from geometry_msgs.msg import Twist
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu, JointState

PERIOD = 0.02


def open_session(model, threads):
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(model), options)


class Textbook(Node):
    """`rclpy.spin`, a callback for each message, and a timer."""

    def __init__(self, bundle, joints, threads):
        super().__init__("textbook")
        self.session = open_session(bundle / "policy.onnx", threads)
        self.names = list(joints)
        self.default = np.array([joint["default"] for joint in joints.values()])
        self.action = np.zeros(len(joints))
        self.history = deque(maxlen=5)
        self.latest = {"cmd_vel": Twist()}
        for kind, topic in ((JointState, "joint_states"), (Imu, "imu"), (Twist, "cmd_vel")):
            self.create_subscription(kind, topic, self.store_newest(topic), qos_profile_sensor_data)
        self.publisher = self.create_publisher(JointState, "joint_targets", 1)
        self.create_timer(PERIOD, self.tick)

    def store_newest(self, topic):
        return lambda message: self.latest.update({topic: message})

    def tick(self):
        if len(self.latest) < 3:
            return
        joints, imu, twist = (self.latest[topic] for topic in ("joint_states", "imu", "cmd_vel"))
        order = [joints.name.index(name) for name in self.names]
        q, w = imu.orientation, imu.angular_velocity
        self.history.append(
            [
                0.2 * np.array([w.x, w.y, w.z]),
                [2 * (q.w * q.y - q.x * q.z), -2 * (q.w * q.x + q.y * q.z), 2 * (q.x**2 + q.y**2) - 1],
                [twist.linear.x, twist.linear.y, twist.angular.z],
                np.array(joints.position)[order] - self.default,
                0.05 * np.array(joints.velocity)[order],
                self.action,
            ]
        )
        if len(self.history) == 5:
            obs = np.concatenate([frame[term] for term in range(6) for frame in self.history])
            self.action = self.session.run(None, {"obs": obs[None].astype(np.float32)})[0][0]
            target = (self.default + 0.25 * self.action).tolist()
            self.publisher.publish(JointState(header=joints.header, name=self.names, position=target))


def wake_and_answer(node, joints, model):
    """Sleep, wake on the next joint sample, run `model` on a fixed input if there is one, and answer in bytes."""
    from rclpy.impl.implementation_singleton import rclpy_implementation
    from rclpy.serialization import serialize_message

    qos = rclpy.qos.QoSProfile(depth=1, reliability=rclpy.qos.ReliabilityPolicy.BEST_EFFORT)
    samples = node.create_subscription(JointState, "joint_states", print, qos, raw=True).handle
    imu = node.create_subscription(Imu, "imu", print, qos, raw=True).handle
    publisher = node.create_publisher(JointState, "joint_targets", 1)
    reply = serialize_message(JointState(name=list(joints), position=[0.0] * len(joints)))
    session = model and open_session(model, threads=1)
    inputs = {"obs": np.zeros((1, 480), np.float32)}
    end = len(reply) - 8  # of the positions, which two empty arrays follow
    waits = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)
    deadline = time.monotonic()
    while True:
        deadline = max(deadline + PERIOD, time.monotonic())
        time.sleep(max(0.0, deadline - time.monotonic()))
        samples.take_message(JointState, True)
        waits.clear_entities()
        waits.add_subscription(samples)
        waits.wait(10_000_000)
        imu.take_message(Imu, True)
        if taken := samples.take_message(JointState, True):
            rest = reply[12:]
            if session:
                targets = session.run(None, inputs)[0].astype("<f8").tobytes()
                rest = reply[12 : end - len(targets)] + targets + reply[end:]
            publisher.publish(taken[0][:12] + rest)


def main(kind, bundle):
    signal.alarm(3600)
    joints = yaml.safe_load((bundle / "policy.yaml").read_text())["joints"]
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    # A participant that is killed stalls the others' DDS threads when its lease ends, in the next node's turn.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    by_hand = kind in ("minimal", "floor")
    node = Node(kind) if by_hand else Textbook(bundle, joints, threads=int(kind == "one-thread"))
    try:
        if by_hand:
            wake_and_answer(node, joints, bundle / "policy.onnx" if kind == "minimal" else None)
        else:
            rclpy.spin(node)
    finally:
        node.destroy_node()
        rclpy.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
