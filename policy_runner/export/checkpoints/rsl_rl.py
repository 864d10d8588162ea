"""rsl_rl 1 to 6. No version is stored, so the layout is told by its keys."""

import re
from typing import Any

from torch import nn

from policy_runner.export.checkpoints.agent_config import ABSENT, AgentConfig
from policy_runner.export.checkpoints.context import CheckpointContext, section
from policy_runner.export.checkpoints.weights import Weights, key_names
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import SourcePolicy

_SECTIONS = ("student_state_dict", "actor_state_dict", "model_state_dict")
_NOISE = ("std", "log_std", "distribution.std_param", "distribution.log_std_param")
_UNNEEDED = (
    *_NOISE,
    "critic*",
    "teacher*",
    "memory_c.*",
    "memory_t.*",
    "*normalizer._var",
    "*normalizer.count",
)
_EPSILON = 0.01
_FOREIGN_PART = re.compile(
    r"(?!(model|actor|student|obs_norm)_state_dict|.*(critic|teacher|privileged|rnd|optimizer)).*_state_dict"
)


def recognises(data: dict[str, Any]) -> bool:
    name, state = section(data, *_SECTIONS)
    return name is not None or any(
        key.startswith(("actor.0.", "student.0.", "mlp.")) for key in key_names(state)
    )


def read(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    name, state = section(data, *_SECTIONS)
    weights = Weights(state, context.path)
    config = AgentConfig("rsl_rl", context.path, context.configs)
    prefix = weights.first("mlp", "student") or "actor"
    role = "student" if prefix == "student" or name == "student_state_dict" else "actor"
    # From 4.x each model has a config section of its own; Isaac Lab's files may keep the old one too.
    tables = (role, "student", "policy") if prefix == "mlp" else ("policy", role)

    if weights.has("mlp.input_layer"):
        body = _residual_mlp(weights)
    else:
        body = weights.mlp(prefix, read_activation(config, context, tables), activate_last=False)
    memory = weights.first("rnn.rnn", "memory_s.rnn" if role == "student" else "memory_a.rnn")
    network = Actor(
        body,
        normalizer=_normalizer(data, weights, config, role, context),
        memory=weights.rnn(memory) if memory else None,
        head=_head(weights, config, tables, blocks.linears(body)[-1].out_features, context),
    )
    if others := [key for key in key_names(data) if name and _FOREIGN_PART.fullmatch(key)]:
        context.notes.append(
            f"The checkpoint also holds {', '.join(others)}, which rsl_rl does not write and the model leaves "
            "out. If the actor's input comes from there, export the whole policy as TorchScript instead."
        )
    version = "4 to 6" if prefix == "mlp" else "1 to 3"
    kind = f"rsl_rl {version} {'student ' * (role == 'student')}checkpoint"
    return context.finish(kind, network, weights, *_UNNEEDED)


def read_activation(
    config: AgentConfig, context: CheckpointContext, tables: tuple[str, ...] = ("policy",)
) -> str:
    stated, origin = config.find(*(f"{table}.activation" for table in tables))
    if stated == "crelu":
        stated = "relu" if config.get("runner.policy_class_name") else "celu"  # only 1.x has that key
    return context.activation(stated, origin if stated else None, usual="elu")


def check_action_size(weights: Weights, size: int) -> None:
    """The noise has one value an action, which shows a last layer that was lost."""
    noise = weights.first(*_NOISE, "log_std_parameter")
    if noise and weights.tensors[noise].numel() not in (1, size):
        raise weights.error(
            f"the network gives {size} values, but '{noise}' is for {weights.tensors[noise].numel()} "
            "actions. Export the whole, unedited checkpoint."
        )


def _normalizer(
    data: dict[str, Any], weights: Weights, config: AgentConfig, role: str, context: CheckpointContext
) -> nn.Module | None:
    prefix = weights.first("obs_normalizer", f"{role}_obs_normalizer")
    if prefix:
        prefix += "."
    elif data.get("obs_norm_state_dict"):
        weights, prefix = Weights(data["obs_norm_state_dict"], context.path), ""
    else:
        for key in (
            f"{role}.obs_normalization",
            f"policy.{role}_obs_normalization",
            "empirical_normalization",
        ):
            used, origin = config.find(key)
            if used is True:
                raise context.lost_normalizer(origin, key)
            if used is False:
                break
        return None
    context.facts[f"normaliser, epsilon {_EPSILON}"] = "the checkpoint; rsl_rl fixes the epsilon"
    return blocks.normalizer(weights.take(prefix + "_mean"), weights.take(prefix + "_std").float() + _EPSILON)


def _head(
    weights: Weights, config: AgentConfig, tables: tuple[str, ...], rows: int, context: CheckpointContext
) -> list[nn.Module]:
    if weights.has("distribution.range_scale"):
        scale, offset = (weights.take(f"distribution.range_{name}").double() for name in ("scale", "offset"))
        return [blocks.Mean(rows // 2), nn.Tanh(), blocks.Rescale(offset - scale, offset + scale)]
    settings, origin = config.find(*(f"{table}.distribution_cfg" for table in tables))
    stated = settings.get("class_name", "") if isinstance(settings, dict) else ""
    distribution = stated.replace(":", ".").rpartition(".")[2]
    if weights.first(*_NOISE) and distribution in ("", "GaussianDistribution"):
        check_action_size(weights, rows)
        return []
    per_state, per_state_origin = config.find(*(f"{table}.state_dependent_std" for table in tables))
    if not weights.first(*_NOISE) and rows % 2 == 0:
        if distribution == "BetaDistribution":
            low, high = settings.get("action_range") or (-1.0, 1.0)
            context.facts[f"Beta head over {low} to {high}"] = str(origin)
            return [blocks.BetaMean(rows // 2), blocks.Rescale(low, high)]
        if distribution == "HeteroscedasticGaussianDistribution" or (per_state is True and not distribution):
            context.facts["state-dependent noise"] = str(origin or per_state_origin)
            return [blocks.Mean(rows // 2)]
    if distribution:
        raise context.error(
            f"its weights do not fit the distribution {distribution} of {origin}, or that one is unknown. "
            "Pass the config of this training run, or export the policy as TorchScript."
        )
    is_model = config.get(*(f"{table}.class_name" for table in tables if table != "policy"))
    if rows % 2 or settings is None or per_state is False or (is_model and settings is ABSENT):
        return []
    if weights.has("actor") and weights.has("critic"):  # a whole model of a version without Beta heads
        context.facts["state-dependent noise"] = "the checkpoint, which stores no other noise"
        return [blocks.Mean(rows // 2)]
    raise context.error(
        f"it stores no action noise, so its {rows} outputs may be actions, means and spreads, or Beta "
        "parameters. Pass the training config (distribution_cfg or state_dependent_std) with --config."
    )


def _residual_mlp(weights: Weights) -> nn.Sequential:
    def normed(linear: str, norm: str) -> list[nn.Module]:
        layer = weights.linear(linear, bias=False)
        return [layer, weights.fill(norm, nn.BatchNorm1d(layer.out_features)), nn.ReLU()]

    first = weights.linear("mlp.input_layer", bias=False)
    layers = nn.Sequential(weights.fill("mlp.input_norm", nn.BatchNorm1d(first.in_features)), first)
    for index in range(len(weights.indices("mlp.blocks"))):
        block = f"mlp.blocks.{index}"
        halves = (normed(f"{block}.linear{half}", f"{block}.norm{half}") for half in (1, 2))
        layers.append(blocks.Residual(*(layer for half in halves for layer in half)))
    layers.append(weights.fill("mlp.output_norm", nn.RMSNorm(first.out_features, eps=1e-6)))
    return layers.append(weights.linear("mlp.output_layer"))
