"""RLlib, both API stacks, without Ray. Its networks give distribution inputs; the head makes actions."""

import base64
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from policy_runner.export.checkpoints.context import CheckpointContext, activation_name
from policy_runner.export.checkpoints.spaces import Box, Discrete, action_space
from policy_runner.export.checkpoints.unpickle import fields, load_file
from policy_runner.export.checkpoints.weights import Weights, key_names
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import SourcePolicy

_MAX_ARRAY_BYTES = 16 << 20
# Connectors that only move data between episodes, batches and tensors.
_PLUMBING = {
    *("ObsPreprocessorConnector", "StateBufferConnector", "ViewRequirementAgentConnector"),
    *("ClipRewardAgentConnector", "AddObservationsFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad"),
    *("AddStatesFromEpisodesToBatch", "BatchIndividualItems", "NumpyToTensor", "AgentToModuleMapping"),
}


def recognises(data: dict[str, Any]) -> bool:
    return "policy_spec" in data or any(key.startswith("pi.net.mlp.") for key in key_names(data))


def read(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    return (_read_policy if "policy_spec" in data else _read_module)(data, context)


def _read_policy(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    weights = Weights(data["weights"], context.path)
    config = data["policy_spec"]["config"]
    model = config["model"]
    _check_model(model, context)
    if model.get("post_fcnet_hiddens") or model.get("no_final_linear") or model.get("custom_model"):
        raise _unsupported(context, "a custom model, post_fcnet_hiddens or no_final_linear")
    activation = context.activation(model.get("fcnet_activation", "tanh"), context.path, usual="tanh")
    hidden = nn.Sequential()
    for index in range(len(weights.indices("_hidden_layers"))):
        hidden += weights.mlp(f"_hidden_layers.{index}._model", activation, activate_last=True)
    recurrent = weights.has("lstm")
    last = weights.linear("_logits_branch._model.0" if recurrent else "_logits._model.0")

    normalizer = None
    for name, state in (data.get("connector_configs") or {}).get("agent", (None, []))[1]:
        if "MeanStdObservationFilter" in name:
            normalizer = _filter(state, ("demean", "destd", "clip"), context.path, context)
        elif name not in _PLUMBING:
            raise _unsupported(context, f"the connector {name}")
    if normalizer is None and config.get("observation_filter", "NoFilter") != "NoFilter":
        raise context.lost_normalizer(context.path, "observation_filter")

    stored = data["policy_spec"]["action_space"]["space"]
    space = action_space(
        {**stored, **{key: _array(stored[key]) for key in ("low", "high") if key in stored}}, context
    )
    network = Actor(
        last if recurrent else hidden.append(last),
        normalizer=normalizer,
        encoder=hidden if recurrent and hidden else None,
        memory=weights.rnn("lstm") if recurrent else None,
        head=_head(space, last.out_features, config, context),
    )
    return context.finish("RLlib checkpoint (old API stack)", network, weights, "_value_branch*", "*log_std")


def _read_module(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    weights = Weights(data, context.path)
    origin = context.path.with_name("class_and_ctor_args.pkl")
    if not origin.exists():
        raise context.error(
            f"its settings are in {origin.name}, which is missing. Export the whole checkpoint folder."
        )
    arguments = load_file(origin)["ctor_args_and_kwargs"][1]
    model = fields(arguments["model_config"])
    _check_model(model, context)
    activation = context.activation(model.get("fcnet_activation", "tanh"), origin, usual="tanh")
    prefix = weights.first("encoder.actor_encoder", "encoder.encoder") or "encoder"
    recurrent = weights.has(f"{prefix}.lstm")
    hidden = weights.mlp(f"{prefix}{'.tokenizer' * recurrent}.net.mlp", activation, activate_last=True)
    head_activation = activation_name(model.get("head_fcnet_activation", "relu"), origin)
    last = weights.mlp("pi.net.mlp", head_activation, activate_last=False)

    normalizer, mapping = _connectors(context)
    space = action_space(fields(arguments["action_space"]), context)
    network = Actor(
        last if recurrent else hidden + last,
        normalizer=normalizer,
        encoder=hidden if recurrent else None,
        memory=weights.rnn(f"{prefix}.lstm") if recurrent else None,
        head=_head(space, blocks.linears(last)[-1].out_features, mapping, context),
    )
    unneeded = ("vf.*", "encoder.critic_encoder.*", "pi.log_std*")
    return context.finish("RLlib checkpoint (new API stack)", network, weights, *unneeded)


def _connectors(context: CheckpointContext) -> tuple[nn.Module | None, dict[str, Any]]:
    """The observation filter and the action mapping, which the new stack keeps outside the module."""
    folders = (parent / "env_runner" for parent in context.path.resolve().parents[:5])
    runner = next((folder for folder in folders if folder.is_dir()), None)
    if runner is None:
        raise context.error(
            "its observation filter and action scaling are in the checkpoint's env_runner folder, "
            "which is missing. Export the whole checkpoint folder."
        )

    def pipeline(name: str) -> dict[str, dict[str, Any]]:
        stored = load_file(runner / name / "class_and_ctor_args.pkl")["ctor_args_and_kwargs"][1]
        return {kind.__name__: options for kind, _, options in stored["connectors"]}

    normalizer = None
    for name in pipeline("env_to_module_connector"):
        if name == "MeanStdFilter":
            path = runner / "env_to_module_connector" / "state.pkl"
            (state,) = load_file(path)[name].values()
            normalizer = _filter(state, ("de_mean_to_zero", "de_std_to_one", "clip_by_value"), path, context)
        elif name not in _PLUMBING:
            raise _unsupported(context, f"the connector {name}")
    return normalizer, pipeline("module_to_env_connector")["NormalizeAndClipActions"]


def _check_model(model: dict[str, Any], context: CheckpointContext) -> None:
    for key in ("lstm_use_prev_action", "lstm_use_prev_reward"):
        if model.get("use_lstm") and model.get(key):
            raise _unsupported(context, key)


def _filter(
    state: dict[str, Any], keys: tuple[str, str, str], origin: Path, context: CheckpointContext
) -> nn.Module:
    demean, destd, clip = (state[key] for key in keys)
    (statistics,) = state["running_stats"]
    count = statistics["num_pushes"]
    mean, squares = (torch.tensor(_array(statistics[key])) for key in ("mean_array", "sum_sq_diff_array"))
    std = (squares / (count - 1)).sqrt()
    context.facts["normaliser MeanStdFilter"] = str(origin)
    return blocks.normalizer(mean * bool(demean), std + 1e-6 if destd else torch.ones_like(std), clip or None)


def _head(
    space: Box | Discrete, rows: int, mapping: dict[str, Any], context: CheckpointContext
) -> list[nn.Module]:
    if isinstance(space, Discrete):
        return [blocks.ArgMax(space.first)]
    size = len(space.low)
    if rows not in (size, 2 * size):  # with free_log_std the head gives means only
        raise context.error(f"its {rows} outputs do not fit {size} actions. Export the unedited checkpoint.")
    head: list[nn.Module] = [blocks.Mean(size)]
    if mapping.get("normalize_actions", True):
        if space.low.isfinite().all() and space.high.isfinite().all():
            head += [blocks.Rescale(space.low, space.high), blocks.Clamp(space.low, space.high)]
    elif mapping.get("clip_actions"):
        head.append(blocks.Clamp(space.low, space.high))
    return head


def _array(value: Any) -> np.ndarray:
    """An array, which RLlib may have stored as base64 of a compressed .npy."""
    if not isinstance(value, str):
        return np.array(value)
    data = zlib.decompressobj().decompress(base64.b64decode(value), _MAX_ARRAY_BYTES)
    return np.load(io.BytesIO(data), allow_pickle=False)


def _unsupported(context: CheckpointContext, what: str) -> Exception:
    return context.error(f"uses {what}, which cannot be rebuilt here. Export it as ONNX from RLlib instead.")
