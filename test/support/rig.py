"""A real `policy_node` process on real DDS, with the test playing the robot in rclpy's own message classes.

Import this only after `need_rclpy()`.
"""

import itertools
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from policy_runner.ros.isolation import isolated_environment
from policy_runner.ros.pair import start_node
from support.bundles import DEFAULT_POSE, JOINTS

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
PERIOD_NS = 20_000_000
PATIENCE = 30.0


def joint_state(position=DEFAULT_POSE, velocity=None, names=JOINTS):
    velocity = np.zeros(len(names)) if velocity is None else velocity
    return JointState(
        name=list(names), position=list(map(float, position)), velocity=list(map(float, velocity))
    )


def imu(orientation=(0, 0, 0, 1), angular_velocity=(0, 0, 0)):
    message = Imu()
    q, w = message.orientation, message.angular_velocity
    q.x, q.y, q.z, q.w = map(float, orientation)
    w.x, w.y, w.z = map(float, angular_velocity)
    return message


class Graph:
    """An isolated ROS graph, with one rclpy node of the test's in it."""

    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.environment = stack.enter_context(isolated_environment())
        context = rclpy.Context()
        domain = int(self.environment["ROS_DOMAIN_ID"])
        rclpy.init(args=[], context=context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(context.try_shutdown)
        self.node = rclpy.create_node("test_robot", context=context)
        stack.callback(self.node.destroy_node)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.children = []
        self._publishers, self._clients = {}, {}

    def start(self, executable, *ros_arguments, **parameters):
        """Start `policy_node` or `sim_node`. In a parameter's name, `__` stands for a dot."""
        parameters = {name.replace("__", "."): _plain(value) for name, value in parameters.items()}
        if executable == "policy_node":  # the test machine may stall for longer than a robot may
            parameters.setdefault("watchdog.timeout", 20.0)
        child = start_node(executable, parameters, self.environment, self.folder, *ros_arguments)
        self.children.append(self.stack.enter_context(child))
        return self.children[-1]

    @property
    def log(self):
        return "".join(child.log.read_text() for child in self.children)

    def wait(self, condition, meanwhile=None, timeout=PATIENCE):
        """Spin until `condition()` is true, calling `meanwhile()` every 20 ms or so."""
        end, due = time.monotonic() + timeout, 0.0
        while not (result := condition()):
            assert time.monotonic() < end, f"timed out; the nodes logged:\n{self.log}"
            if meanwhile and time.monotonic() >= due:
                due = time.monotonic() + 0.02
                meanwhile()
            self.executor.spin_once(timeout_sec=0.005)
        return result

    def spin(self, seconds, meanwhile=None):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end, meanwhile)

    def listen(self, kind, topic, qos=1000):
        """A list that fills with the topic's messages."""
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append(message), qos)
        return heard

    def publisher(self, kind, topic, qos=10):
        """A publisher that somebody hears."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait(publisher.get_subscription_count)
        self.spin(0.05)  # the other side may match a moment later
        return publisher

    def publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self.publisher(type(message), topic)
        self._publishers[topic].publish(message)

    def client(self, name, kind=Trigger):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
            self.wait(self._clients[name].service_is_ready)
        return self._clients[name]

    def call_service(self, name, kind=Trigger, request=None):
        future = self.client(name, kind).call_async(request or kind.Request())
        self.wait(future.done)
        return future.result()


class Rig(Graph):
    """The policy node on sim time, one `step` a tick. With `use_sim_time=False`, feed it with `sense`."""

    def __init__(self, stack, folder, bundle, *ros_arguments, **parameters):
        super().__init__(stack, folder)
        self.targets = self.listen(JointState, "joint_targets")
        self.gains = self.listen(Float64MultiArray, "joint_gains", LATCHED)
        self.modes = self.listen(String, "policy_runner/mode", LATCHED)
        self.faults = self.listen(String, "policy_runner/fault", LATCHED)
        self.diagnostics = self.listen(DiagnosticArray, "/diagnostics")
        self.time_ns = 10**9
        self.child = self.start(
            "policy_node", *ros_arguments, policy=bundle, **{"use_sim_time": True, **parameters}
        )
        self.wait(lambda: "ready:" in self.log or self.child.process.poll() is not None)
        assert self.child.process.poll() is None, self.log
        self.wait(lambda: self.modes and self.faults)
        self.healthy = {"imu": imu, "joint_states": joint_state}  # what `sense` sends, by topic

    @property
    def mode(self):
        return self.modes[-1].data

    @property
    def fault(self):
        return self.faults[-1].data

    def call(self, service):
        return self.call_service(f"policy_runner/{service}")

    def sense(self, stamp_ns=None, **messages):
        """Publish healthy sensors, but for `messages`: by topic, a message, a list of them, or None for silence."""
        for topic, given in ({topic: make() for topic, make in self.healthy.items()} | messages).items():
            for message in given if isinstance(given, list) else [given] if given else []:
                if hasattr(message, "header"):
                    message.header.stamp = Time(
                        nanoseconds=time.time_ns() if stamp_ns is None else stamp_ns
                    ).to_msg()
                self.publish(topic, message)

    def step(self, stamp_ns=None, answered=True, **messages):
        """Advance one period. Returns the node's target, unless it is not expected to be `answered`."""
        self.time_ns += PERIOD_NS
        count = len(self.targets)
        self.sense(self.time_ns if stamp_ns is None else stamp_ns, **messages)
        if not answered:
            return self.spin(0.03, self.publish_clock)
        self.wait(lambda: len(self.targets) > count, self.publish_clock)
        return self.targets[-1]

    def publish_clock(self):
        self.publish("/clock", Clock(clock=Time(nanoseconds=self.time_ns).to_msg()))

    def stand(self):
        """From any mode to `stand`, through a reset."""
        self.call("stop")
        assert self.call("reset").success
        self.wait(lambda: self.mode == "passive" and not self.fault)
        self.request_stand()
        self.wait(lambda: self.mode == "stand", self.step)

    def request_stand(self):
        """The clock stays: a tick that came after the request would put every later `step` one target behind."""
        stamps = itertools.count(self.time_ns + 1)  # a sample under a repeated stamp is no news

        def accepted():
            self.sense(next(stamps))
            self.spin(0.03, self.publish_clock)
            return self.call("stand").success

        self.wait(accepted)

    def run(self):
        """From any mode to just before the policy's first tick."""
        self.stand()
        assert self.call("start").success, self.log
        self.wait(lambda: self.mode == "run")

    def status(self, part, meanwhile=None):
        """The next /diagnostics entry of that name, and its values as a dict."""
        self.spin(0.01)
        self.diagnostics.clear()
        statuses = self.wait(lambda: self.diagnostics, meanwhile)[-1].status
        status = next(status for status in statuses if status.name.endswith(f": {part}"))
        return status, {pair.key: pair.value for pair in status.values}


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return str(value) if hasattr(value, "__fspath__") else value


@contextmanager
def open_graph(folder):
    with ExitStack() as stack:
        yield Graph(stack, folder)


@contextmanager
def open_rig(folder, bundle, *ros_arguments, **parameters):
    """Ramps and blends are off unless `parameters` say otherwise."""
    with ExitStack() as stack:
        yield Rig(
            stack, folder, bundle, *ros_arguments, **{"ramp_time": 0.0, "blend_time": 0.0, **parameters}
        )
