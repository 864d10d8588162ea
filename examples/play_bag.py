"""Publish some of a bag's topics with /clock, as `ros2 bag play --clock` does, where there is no `ros2`.

python examples/play_bag.py BAG /joint_states /imu /cmd_vel
"""

import sys
import time

import rclpy
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from policy_runner.bags.reader import Bag
from policy_runner.ros.topics import message_type

CLOCK_NS = 5_000_000  # 200 Hz: a node cannot tick faster than its clock


def play(node, bag, topics):
    types = {topic.name: topic.type for topic in bag.topics}
    if missing := [name for name in topics if name not in types]:
        sys.exit(f"{bag.path} has no {', '.join(missing)}. It holds: {bag.describe()}")
    publishers = {name: node.create_publisher(message_type(types[name]), name, 100) for name in topics}
    clock = node.create_publisher(Clock, "/clock", 10)
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline and not all(
        p.get_subscription_count() for p in (clock, *publishers.values())
    ):
        time.sleep(0.05)
    began, now = time.monotonic(), bag.start
    for topic, _, received, data in bag.messages(topics):
        while now < received:
            clock.publish(Clock(clock=Time(nanoseconds=now).to_msg()))
            now += CLOCK_NS
            time.sleep(max(0.0, began + (now - bag.start) * 1e-9 - time.monotonic()))
        publishers[topic].publish(data)
    clock.publish(Clock(clock=Time(nanoseconds=now).to_msg()))
    time.sleep(0.2)  # DDS drops what is unsent when a publisher goes


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    rclpy.init()
    with Bag(sys.argv[1]) as opened:
        play(rclpy.create_node("bag_player"), opened, sys.argv[2:])
    rclpy.shutdown()
