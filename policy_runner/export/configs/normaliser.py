"""Whether an ONNX file lacks the observation normaliser that its agent config promises."""

import onnx

from policy_runner.export.checkpoints.agent_config import ABSENT, lookup
from policy_runner.export.configs.config import Section

# For each library, the keys that switch it on. The first that a file has decides.
_SWITCHES = (
    *("student.obs_normalization", "actor.obs_normalization"),  # rsl_rl 4 and later
    *("policy.student_obs_normalization", "policy.actor_obs_normalization", "empirical_normalization"),
    "params.config.normalize_input",  # rl_games
    *("agent.observation_preprocessor", "agent.state_preprocessor"),  # skrl
    "normalize_input",  # Stable-Baselines3
)
_LAYERS = {"Gemm", "MatMul", "Conv", "LSTM", "GRU", "RNN"}
_SCALINGS = {"Sub", "Div", "Add", "Mul", "BatchNormalization"}


def missing_normaliser(model: onnx.ModelProto, source: str, agents: list[Section]) -> list[str]:
    """A warning for each config that promises one, if no input is scaled before the first layer."""
    if _scales_an_input(model.graph):
        return []
    return [
        f"{agent.where(key)} says that training normalised the observation, but {source} has no normaliser "
        "before its first layer. Unless that layer has absorbed it, the policy gets wrong inputs. "
        "Export the checkpoint instead, which has the statistics."
        for agent in agents
        if (key := _promise(agent))
    ]


def _promise(agent: Section) -> str | None:
    stated = [
        (key, value) for key in _SWITCHES if (value := lookup(agent.data, key)) not in (ABSENT, None, {})
    ]
    return stated[0][0] if stated and stated[0][1] else None


def _scales_an_input(graph: onnx.GraphProto) -> bool:
    raw = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:  # they are sorted so that a node follows its inputs
        if raw.intersection(node.input) and node.op_type not in (*_LAYERS, "Shape"):
            if node.op_type in _SCALINGS:
                return True
            raw.update(node.output)
    return False
