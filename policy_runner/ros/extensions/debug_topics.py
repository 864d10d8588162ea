"""What the policy sees and says, under `~/debug/`. A message is built only while somebody listens."""

import re
from typing import Any

from geometry_msgs.msg import TwistStamped
from numpy.typing import NDArray
from std_msgs.msg import Float64MultiArray

from policy_runner.core.state import Frame, Tick
from policy_runner.interfaces.messages import encode_array, encode_twist_stamped
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension


class DebugTopics(Extension):
    """Publishes each tensor of the running policy that has a subscriber."""

    def __init__(self, node: NodeContext, parameters: Any) -> None:
        self._tensors: dict[str, dict[str, NDArray[Any]]] = {}  # by topic, then by policy
        for policy_name, policy in node.policies.items():
            for model in policy.models:
                onnx = model.onnx
                main = max(onnx.observed, key=lambda name: onnx.inputs[name].size)
                for name, tensor in (
                    {name: onnx.inputs[name] for name in onnx.observed} | onnx.outputs
                ).items():
                    if name == main:
                        name = (
                            "observation" if model is policy.models[-1] else model.file.removesuffix(".onnx")
                        )
                    if name not in onnx.state.values():
                        self._tensors.setdefault(_topic_name(name), {})[policy_name] = tensor
        self._publishers = {
            topic: node.ros.create_publisher(Float64MultiArray, f"~/debug/{topic}", 10)
            for topic in self._tensors
        }
        self._heard: list[str] = []
        self._velocity = node.robot.legs and node.ros.create_publisher(
            TwistStamped, "~/debug/base_velocity", 10
        )
        self._velocity_heard = False

    def watch_graph(self) -> None:
        self._heard = [
            topic for topic, publisher in self._publishers.items() if publisher.get_subscription_count()
        ]
        self._velocity_heard = bool(self._velocity and self._velocity.get_subscription_count())

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if self._velocity and self._velocity_heard and tick.base_velocity:
            self._velocity.publish(encode_twist_stamped(frame.stamp, tick.base_velocity))
        if self._heard and frame.step and tick.mode == "run":
            for topic in self._heard:
                if (tensor := self._tensors[topic].get(tick.policy)) is not None:
                    self._publishers[topic].publish(encode_array(tensor))


def _topic_name(tensor: str) -> str:
    """Exporters make names such as `/actor/4/Gemm_output_0` or `27`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", tensor).strip("_")
    return name if name[:1].isalpha() else f"tensor_{name}".rstrip("_")
