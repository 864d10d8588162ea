"""skrl 1 and 2: hand-written models with the usual names, and those that its Runner builds."""

import re
from pathlib import Path
from typing import Any

from torch import nn

from policy_runner.core.errors import InputError, one_line
from policy_runner.export.checkpoints.agent_config import AgentConfig
from policy_runner.export.checkpoints.context import CheckpointContext, activation_name, section
from policy_runner.export.checkpoints.rsl_rl import check_action_size
from policy_runner.export.checkpoints.unpickle import load_file
from policy_runner.export.checkpoints.weights import Weights, key_names
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import SourcePolicy

_PREPROCESSORS = ("observation_preprocessor", "state_preprocessor")
_CLASSES = ("gaussianmixin", "multivariategaussianmixin", "deterministicmixin")
_NUMBER = r"\d+\.?\d*"
_OUTPUT = re.compile(
    rf"(?:(?P<before>{_NUMBER})\*)?(?:(?P<squash>\w+)\(ACTIONS\)|ACTIONS)(?:\*(?P<after>{_NUMBER}))?"
)


def recognises(data: dict[str, Any]) -> bool:
    name, state = section(data, "policy")
    bare = any(re.match(r"(net|\w+_container)\.\d+\.", key) for key in key_names(state))
    return name is not None or bare or bool(_agents(data))


def read(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    if agents := _agents(data):
        if len(agents) > 1:
            raise context.error(
                f"holds several agents ({', '.join(agents)}). Save the entry of one to its own file."
            )
        data = data[agents[0]]
    name, state = section(data, "policy")
    if name is None:
        data = _stored_separately(context.path)
    weights = Weights(state, context.path)
    config = AgentConfig("skrl", context.path, context.configs)

    body = _body(weights, config, context)
    check_action_size(weights, blocks.linears(body)[-1].out_features)
    normalizer = _scaler(data, config, context)
    network = Actor(body, normalizer=normalizer, head=_head(config, context))
    return context.finish("skrl checkpoint", network, weights, "log_std_parameter", "value_layer.*")


def _agents(data: dict[str, Any]) -> list[str]:
    return [key for key, value in data.items() if isinstance(value, dict) and section(value, "policy")[0]]


def _stored_separately(path: Path) -> dict[str, Any]:
    """`best_policy.pt` has its scaler in `best_state_preprocessor.pt`."""
    files = {name: path.with_name(path.name.replace("policy", name)) for name in _PREPROCESSORS}
    return {name: load_file(file) for name, file in files.items() if file != path and file.is_file()}


def _body(weights: Weights, config: AgentConfig, context: CheckpointContext) -> nn.Sequential:
    declared, origin = config.find("models.policy.network")
    if origin is None:
        containers = {key.partition(".")[0] for key in weights.tensors if "_container." in key}
        stated, origin = config.find("models.policy.hidden_activation")  # before skrl 1.3
        mlps = [(min(containers, default="net"), _activations(stated, origin, context))]
    else:
        mlps = _declared_mlps(declared, origin, weights, context)
    output = weights.first("mean_layer", "policy_layer", "action_layer", "output_layer")
    body = nn.Sequential()
    for position, (prefix, activation) in enumerate(mlps, 1):
        body += weights.mlp(prefix, activation, activate_last=bool(output) or position < len(mlps))
    if output is None and weights.has("value_layer"):
        raise context.error(
            "a shared model without its mean_layer or policy_layer. Export the whole checkpoint."
        )
    return body.append(weights.linear(output)) if output else body


def _declared_mlps(
    networks: Any, origin: Path, weights: Weights, context: CheckpointContext
) -> list[tuple[str, Any]]:
    """The Runner's containers, where each takes the output of the one before."""
    mlps: list[tuple[str, Any]] = []
    allowed: tuple[str, ...] = ("OBSERVATIONS", "STATES")
    for network in networks:
        if network.get("input", allowed[0]) not in allowed:
            raise _unsupported(origin, f"network input '{network['input']}'")
        allowed = (network.get("name", "net"),)
        activation = _activations(network.get("activations"), origin, context)
        mlps.append((weights.first(f"{allowed[0]}_container") or allowed[0], activation))
    return mlps


def _activations(stated: Any, origin: Path | None, context: CheckpointContext) -> str | list[str]:
    """One name for all layers, or one a layer."""
    if not stated:
        return context.activation(None, None, usual="elu")
    if not isinstance(stated, list) or len(set(stated)) == 1:
        return context.activation(stated[0] if isinstance(stated, list) else stated, origin, usual="elu")
    names = [activation_name(name, origin or context.path) for name in stated]
    context.facts[f"activations {', '.join(names)}"] = str(origin)
    if context.activation_option:
        raise InputError(f"{origin}: states an activation for each layer. Drop --activation.")
    return names


def _head(config: AgentConfig, context: CheckpointContext) -> list[nn.Module]:
    policy, origin = config.find("models.policy")
    if origin is None:
        context.notes.append(
            "No skrl config: the last layer is taken as the action. If the model applies tanh to it, "
            "pass a config that says `models: {policy: {output: tanh(ACTIONS)}}`."
        )
        return []
    kind = str(policy.get("class", _CLASSES[0]))
    if kind.lower() not in _CLASSES:
        raise _unsupported(origin, f"class {kind}")
    clip = "clip_actions" if kind.lower() == "deterministicmixin" else "clip_mean_actions"
    if policy.get(clip):
        raise InputError(
            f"{origin}: models.policy.{clip} clips to action bounds that no file stores. "
            "Set it to false in a copy for --config, and give the bounds in policy.yaml."
        )
    expression = str(config.get("models.policy.output", default="ACTIONS"))
    if policy.get("output_activation"):  # before skrl 1.3
        expression = f"{policy['output_activation']}({expression})"
    if policy.get("output_scale", 1) != 1:
        expression = f"{policy['output_scale']} * {expression}"
    match = _OUTPUT.fullmatch(expression.replace(" ", ""))
    if match is None:
        raise _unsupported(origin, f"output '{expression}'")
    context.facts[f"output {expression}"] = str(origin)
    head = [blocks.ACTIVATIONS[activation_name(match["squash"], origin)]()] if match["squash"] else []
    gain = float(match["before"] or 1) * float(match["after"] or 1)
    return head if gain == 1 else [*head, blocks.Rescale(-gain, gain)]


def _scaler(data: dict[str, Any], config: AgentConfig, context: CheckpointContext) -> nn.Module | None:
    """In 1.x `state_preprocessor` is the policy's. In 2.x it is the critic's, and may be as wide."""
    key = "agent.observation_preprocessor"
    if config.find(key)[1] is None:
        key = "agent.state_preprocessor"
    wanted, origin = config.find(key)
    is_2x = key == "agent.observation_preprocessor"
    name = next((name for name in _PREPROCESSORS[: 1 if is_2x else 2] if data.get(name)), None)
    networks = config.get("models.policy.network") or [{}]
    if is_2x and networks[0].get("input") == "STATES" and data.get("state_preprocessor"):
        raise _unsupported(origin, "network input 'STATES', the privileged state,")
    if name is None:
        if origin and wanted:
            raise context.lost_normalizer(origin, key)
        return None
    statistics = Weights(data[name], context.path)
    mean, variance = statistics.take("running_mean").float(), statistics.take("running_variance").float()
    if name == "state_preprocessor" and origin is None:
        context.notes.append(
            "No skrl config: state_preprocessor is taken as the policy's scaler, as in skrl 1. "
            "If this is a skrl 2 run, where it is the critic's, pass the config."
        )
    overrides, overrides_origin = config.find(f"{key}_kwargs")
    overrides = overrides if isinstance(overrides, dict) else {}
    epsilon, clip = float(overrides.get("epsilon", 1e-8)), float(overrides.get("clip_threshold", 5.0))
    changed = overrides.keys() & {"epsilon", "clip_threshold"}
    context.facts[f"normaliser {name}"] = "the checkpoint"
    context.facts[f"epsilon {epsilon:g}, clip {clip:g}"] = (
        str(overrides_origin) if changed else "skrl's defaults"
    )
    return blocks.normalizer(mean, variance.sqrt() + epsilon, clip)


def _unsupported(origin: Path | None, what: str) -> InputError:
    return InputError(
        f"{origin}: the policy's {one_line(what)} cannot be rebuilt from a checkpoint. "
        "Call export_policy_as_onnx on the live model instead."
    )
