"""Stable-Baselines3 archives: PPO and A2C, recurrent PPO, SAC and TD3."""

import base64
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from policy_runner.core.errors import InputError
from policy_runner.export.checkpoints.agent_config import AgentConfig
from policy_runner.export.checkpoints.context import CheckpointContext
from policy_runner.export.checkpoints.file_kind import file_kind
from policy_runner.export.checkpoints.spaces import Box, Discrete, action_space
from policy_runner.export.checkpoints.unpickle import fields, load_bytes, load_file
from policy_runner.export.checkpoints.weights import Weights
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import SourcePolicy

_UNNEEDED = (
    *("log_std", "value_net.*", "mlp_extractor.value_net.*", "vf_features_extractor.*", "lstm_critic.*"),
    *("critic*", "actor.log_std*", "actor_target.*"),
)


def read(context: CheckpointContext) -> SourcePolicy:
    with zipfile.ZipFile(context.path) as archive:
        data = json.loads(archive.read("data"))
        weights = Weights(load_bytes(archive.read("policy.pth"), context.path), context.path)
    options = data.get("policy_kwargs") or {}
    if "FlattenExtractor" not in str(options.get("features_extractor_class", "FlattenExtractor")):
        raise context.error("uses a features extractor of its own. Export it as ONNX from its training code.")
    on_policy = weights.has("action_net")
    usual = "tanh" if on_policy else "relu"
    stated = re.sub(r"<class '.*\.(\w+)'>", r"\1", str(options.get("activation_fn", usual)))
    activation = context.activation(stated, context.path, usual=usual)

    space = action_space(_space(data["action_space"], context.path), context)
    body, head = (_on_policy if on_policy else _off_policy)(weights, activation, options)
    if isinstance(space, Discrete):
        head = [blocks.ArgMax()]
    elif blocks.linears(body)[-1].out_features != len(space.low):
        raise context.error("its last layer does not fit its action space. Export the unedited archive.")
    else:
        head += _bounds(space, squashed=not on_policy or bool(options.get("squash_output")))
    network = Actor(
        body,
        # On-policy algorithms keep the raw observation only when they run under VecNormalize.
        normalizer=_normalizer(context, was_used=on_policy and bool(data.get("_last_original_obs"))),
        memory=weights.rnn("lstm_actor") if weights.has("lstm_actor") else None,
        head=head,
    )
    return context.finish("Stable-Baselines3 archive", network, weights, *_UNNEEDED)


def _on_policy(weights: Weights, activation: str, _: dict[str, Any]) -> tuple[nn.Module, list[nn.Module]]:
    body = nn.Sequential()
    for prefix in filter(weights.has, ("mlp_extractor.shared_net", "mlp_extractor.policy_net")):
        body += weights.mlp(prefix, activation, activate_last=True)
    return body.append(weights.linear("action_net")), []


def _off_policy(
    weights: Weights, activation: str, options: dict[str, Any]
) -> tuple[nn.Module, list[nn.Module]]:
    if not weights.has("actor"):
        raise weights.error("is not a PPO, A2C, SAC or TD3 policy. Export it as ONNX from its training code.")
    if not weights.has("actor.log_std"):  # TD3
        return weights.mlp("actor.mu", activation, activate_last=False), []
    body = nn.Sequential()
    if weights.has("actor.latent_pi"):
        body = weights.mlp("actor.latent_pi", activation, activate_last=True)
    if not weights.has("actor.mu.0"):
        return body.append(weights.linear("actor.mu")), []
    limit = float(options.get("clip_mean", 2.0))  # state-dependent exploration clips the mean
    return body.append(weights.linear("actor.mu.0")), [blocks.Clamp(-limit, limit)]


def _bounds(space: Box, *, squashed: bool) -> list[nn.Module]:
    return (
        [nn.Tanh(), blocks.Rescale(space.low, space.high)]
        if squashed
        else [blocks.Clamp(space.low, space.high)]
    )


def _space(entry: dict[str, Any], path: Path) -> dict[str, Any]:
    """The printed bounds are rounded, so the pickle beside them is read first."""
    try:
        exact = fields(load_bytes(base64.b64decode(entry.get(":serialized:", "")), path))
    except (InputError, ValueError):
        exact = {}
    if exact or "low" not in entry:
        return exact or entry
    return {key: [float(value) for value in re.findall(r"[^][\s]+", entry[key])] for key in ("low", "high")}


def _normalizer(context: CheckpointContext, *, was_used: bool) -> nn.Module | None:
    path = _statistics_file(context)
    if path is None:
        config = AgentConfig("Stable-Baselines3", context.path, context.configs)
        stated = config.get("normalize_input", "normalize")
        if stated is True or (was_used and stated is not False):
            raise context.error(
                "was trained under VecNormalize, whose statistics are a file of their own. Pass that "
                "pickle with --config, or a config with `normalize_input: false` if it scaled rewards only."
            )
        context.notes.append("No VecNormalize pickle was found. If training used one, pass it with --config.")
        return None
    wrapper = fields(load_file(path))
    if wrapper.get("norm_obs") is False:
        context.facts["no observation normaliser"] = str(path)
        return None
    statistics = fields(wrapper.get("obs_rms"))
    if not {"mean", "var"} <= statistics.keys():
        raise InputError(f"{path}: holds no VecNormalize statistics of one vector. Is it the right file?")
    epsilon, clip = float(wrapper["epsilon"]), float(wrapper["clip_obs"])
    context.facts[f"normaliser, epsilon {epsilon:g}, clip {clip:g}"] = str(path)
    mean, variance = (torch.tensor(np.array(statistics[key], np.float64)) for key in ("mean", "var"))
    return blocks.normalizer(mean, (variance + epsilon).sqrt(), clip)


def _statistics_file(context: CheckpointContext) -> Path | None:
    """The user's pickle, or the one saved with this archive: `a_vecnormalize_5_steps` for `a_5_steps`."""

    def plain(name: str) -> str:
        return re.sub(r"vec_?normali[sz]e|_", "", name.lower())

    folder, stem = context.path.parent, context.path.stem
    found = [path for path in context.configs if file_kind(path) == "pickle"]
    if not found:
        beside = [*sorted(folder.glob("*.pkl")), *sorted((folder / stem).glob("*.pkl"))]
        named = [path for path in beside if re.search("vec_?norm", path.name.lower())]
        found = [path for path in named if plain(path.stem) == plain(stem)]
        if not found and named:
            context.notes.append(
                f"{named[0].name} is taken to belong to {context.path.name}. Check that it does."
            )
            found = named
    if len(found) > 1:
        raise context.error(
            f"several VecNormalize files could be its own ({', '.join(path.name for path in found)}). "
            "Pass the right one with --config."
        )
    return found[0] if found else None
