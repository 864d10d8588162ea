"""rl_games' continuous actor-critic. The config decides where the RNN sits, and the action's gain."""

import math
from typing import Any

from torch import nn

from policy_runner.export.checkpoints.agent_config import AgentConfig
from policy_runner.export.checkpoints.context import CheckpointContext, activation_name, section
from policy_runner.export.checkpoints.weights import Weights, key_names
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import SourcePolicy

_CRITIC = ("sigma*", "value.*", "critic_mlp.*", "c_rnn.*", "c_layer_norm.*", "_disc*")
_MODELS = ("continuous_a2c_logstd", "continuous_a2c", "continuous_amp")
_UNNEEDED = ("value_mean_std.*", "running_mean_std.count", *(f"a2c_network.{name}" for name in _CRITIC))


def recognises(data: dict[str, Any]) -> bool:
    return any(key.startswith("a2c_network.") for key in key_names(section(data, "model")[1]))


def read(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    weights = Weights(section(data, "model")[1], context.path)
    config = AgentConfig("rl_games", context.path, context.configs)
    activation = context.activation(*config.find("params.network.mlp.activation"), usual="elu")
    if not config:
        context.todo.append(
            "action gain: the model clips its actions to -1 to 1. rl_games then scales them by a value that "
            "only its config holds. Export again with the run's agent.yaml as --config."
        )
    if (model := config.get("params.model.name", default=_MODELS[0])) not in _MODELS:
        raise context.error(f"its model {model} cannot be rebuilt here. Export it as TorchScript or ONNX.")
    mlp = weights.mlp("a2c_network.actor_mlp", activation, activate_last=True)
    mean = weights.linear("a2c_network.mu")
    ends: dict[str, Any] = {
        "normalizer": _normalizer(data, weights, config, context),
        "head": _head(config, context),
    }
    prefix = weights.first(*(f"a2c_network.{name}" for name in ("a_rnn.rnn", "rnn.rnn", "a_rnn", "rnn")))
    if prefix is None:
        return context.finish("rl_games checkpoint", Actor(mlp.append(mean), **ends), weights, *_UNNEEDED)

    rnn, origin = config.find("params.network.rnn")
    if not isinstance(rnn, dict):
        raise context.error(
            "has an RNN, whose wiring is params.network.rnn. Pass the run's agent.yaml with --config."
        )
    context.facts["RNN wiring"] = str(origin)
    memory, mlp_first = weights.rnn(prefix), not rnn.get("before_mlp")
    norm = weights.first("a2c_network.a_layer_norm", "a2c_network.layer_norm")
    network = Actor(
        mean if mlp_first else mlp.append(mean),
        encoder=mlp if mlp_first else None,
        memory=memory,
        memory_norm=weights.fill(norm, nn.LayerNorm(memory.hidden_size)) if norm else None,
        obs_into_memory=mlp_first and bool(rnn.get("concat_input")),
        obs_past_memory=bool(rnn.get("concat_output")),
        **ends,
    )
    return context.finish("rl_games checkpoint", network, weights, *_UNNEEDED)


def _normalizer(
    data: dict[str, Any], weights: Weights, config: AgentConfig, context: CheckpointContext
) -> nn.Module | None:
    prefix = "running_mean_std."
    if isinstance(data.get("running_mean_std"), dict):  # older versions keep it beside the model
        weights, prefix = Weights(data["running_mean_std"], context.path), ""
    elif not weights.has("running_mean_std"):
        used, origin = config.find("params.config.normalize_input")
        if used is True:
            raise context.lost_normalizer(origin, "normalize_input")
        return None
    context.facts["normaliser, epsilon 1e-05, clip 5"] = "the checkpoint; rl_games fixes epsilon and clip"
    variance = weights.take(prefix + "running_var").float()
    return blocks.normalizer(weights.take(prefix + "running_mean"), (variance + 1e-5).sqrt(), 5.0)


def _head(config: AgentConfig, context: CheckpointContext) -> list[nn.Module]:
    squash, origin = config.find("params.network.space.continuous.mu_activation")
    head = [blocks.ACTIVATIONS[activation_name(squash, origin)]()] if origin else []
    if not config.get("params.config.clip_actions", default=True):
        return head
    bound, origin = config.find("params.env.clip_actions")
    if origin is None:
        if config:
            context.notes.append(
                "The config has no params.env.clip_actions, so actions lie in -1 to 1. "
                "If the environment's action space is wider, state its bound there."
            )
        bound = 1.0
    elif not 0 < float(bound) < math.inf:
        raise context.error(
            f"params.env.clip_actions in {origin} is the action's gain. Make it a finite number."
        )
    else:
        context.facts[f"action clip and gain {bound}"] = str(origin)
    return [*head, blocks.Clamp(-1.0, 1.0), blocks.Rescale(-float(bound), float(bound))]
