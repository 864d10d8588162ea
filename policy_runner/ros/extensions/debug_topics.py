"""The observation and the models' outputs under `~/debug/`, built only while somebody listens."""

import re
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from std_msgs.msg import Float64MultiArray

from policy_runner.control.supervisor import Tick
from policy_runner.core.state import Frame
from policy_runner.interfaces.messages import encode_array
from policy_runner.ros.extensions.extension import Extension

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode


class DebugTopics(Extension):
    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        self._tensors: dict[str, dict[str, NDArray[Any]]] = {}  # by topic, then by policy
        for policy, loaded in node.supervisor.policies.items():
            for stage in loaded.models:
                model = stage.onnx
                main = max(model.observed, key=lambda name: model.inputs[name].size)
                for name, tensor in (
                    {name: model.inputs[name] for name in model.observed} | model.outputs
                ).items():
                    if name == main:
                        name = (
                            "observation" if stage is loaded.models[-1] else stage.file.removesuffix(".onnx")
                        )
                    if name not in model.state.values():
                        self._tensors.setdefault(_topic_name(name), {})[policy] = tensor
        self._publishers = {
            topic: node.ros.create_publisher(Float64MultiArray, f"~/debug/{topic}", 10)
            for topic in self._tensors
        }
        self._heard: list[str] = []

    def watch_graph(self) -> None:
        self._heard = [
            topic for topic, publisher in self._publishers.items() if publisher.get_subscription_count()
        ]

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if self._heard and frame.step and tick.mode == "run":
            for topic in self._heard:
                if (tensor := self._tensors[topic].get(tick.policy)) is not None:
                    self._publishers[topic].publish(encode_array(tensor))


def _topic_name(tensor: str) -> str:
    """Exporters make names such as `/actor/4/Gemm_output_0` or `27`."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", tensor).strip("_")
    return name if name[:1].isalpha() else f"tensor_{name}".rstrip("_")
