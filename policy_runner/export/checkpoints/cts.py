"""go2_rl_gym's CTS family. Its class names have changed meaning, so the variant is told by its keys."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from policy_runner.export.checkpoints.agent_config import AgentConfig
from policy_runner.export.checkpoints.context import CheckpointContext, section
from policy_runner.export.checkpoints.rsl_rl import check_action_size, read_activation
from policy_runner.export.checkpoints.weights import Weights, key_names
from policy_runner.export.networks.blocks import L2Norm, SimNorm, linears
from policy_runner.export.networks.cts import Cts, frame_and_length, sizes
from policy_runner.export.networks.experts import GaussianProduct, Mixture
from policy_runner.export.networks.network import SourcePolicy, locomotion_terms

ENCODERS = ("student_encoder", "student_moe_encoder")
UNNEEDED = ("std", "teacher_encoder.*", "critic*", "history")
_COMMAND = (6, 7, 8)  # its place in a frame of 9 + 3 A values
_EXAMPLES = {"norm_type": "l2norm", "obs_no_goal_mask": "[true, true, ...]"}


def recognises(data: dict[str, Any]) -> bool:
    return any(key.partition(".")[0] in ENCODERS for key in key_names(section(data, "model_state_dict")[1]))


def read(data: dict[str, Any], context: CheckpointContext) -> SourcePolicy:
    weights = Weights(section(data, "model_state_dict")[1], context.path)
    config = AgentConfig("rsl_rl", context.path, context.configs)
    if data.get("obs_norm_state_dict"):
        raise context.error(
            "a CTS checkpoint with a normaliser comes from a fork that is unknown here. "
            "Call export_policy_as_onnx(policy, path, normalizer) in its training script."
        )

    def setting(key: str, stock: Any = None) -> Any:
        value, origin = config.find(f"policy.{key}")
        if origin is None and key == "norm_type" and config.get("runner.policy_class_name"):
            value, origin = "l2norm", None  # a whole config without the key predates the choice
        elif origin is None and key == "norm_type" and (value := _trained_norm(data, weights)):
            context.facts[f"{key} {value}"] = "the optimiser's state in the checkpoint"
            return value
        elif origin is None and stock:
            context.facts[f"{key} hides the command"] = "go2_rl_gym's own mask, which fits the weights"
            return stock
        elif origin is None:
            raise context.error(
                f"{key} is not stored in a checkpoint, and no config states it. Pass the run's config.yaml "
                f"with --config, or a file that says `policy: {{{key}: {_EXAMPLES[key]}}}`."
            )
        context.facts[f"{key} {value}" if isinstance(value, str) else key] = str(origin or "the default")
        return value

    network = build(weights, read_activation(config, context), setting)
    length, origin = config.find("history_length")
    if origin and length != network.length:
        raise context.error(
            f"its encoder reads {network.length} frames, but history_length in {origin} is {length}. "
            "Pass the config of this training run."
        )
    return context.finish(f"go2_rl_gym {_variant(weights)} checkpoint", network, weights, *UNNEEDED)


def _trained_norm(data: dict[str, Any], weights: Weights) -> str | None:
    """A softmax ignores a shift of its group, so under simnorm each group's gradients sum to zero.

    Adam keeps their running mean. None where that is missing, or shows neither norm clearly.
    """
    optimizer = data.get("optimizer2_state_dict", {})
    keys = [key for key in weights.tensors if key.partition(".")[0] in ENCODERS]
    try:
        means = dict(zip(keys, (entry["exp_avg"] for entry in optimizer["state"].values()), strict=True))
        if any(group["weight_decay"] for group in optimizer["param_groups"]):
            return None
    except (LookupError, TypeError, ValueError):
        return None
    if any(mean.shape != weights.tensors[key].shape for key, mean in means.items()):
        return None
    layers = [key for key in keys if key.endswith(".weight") and "gating_network" not in key]
    last = next((key for key in layers if key.endswith("experts.experts.weight")), layers[-1])
    groups = means[last].double().flatten(1).unflatten(0, (-1, SimNorm.GROUP))
    ratio = float(groups.sum(dim=1).norm() / groups.norm())
    return "simnorm" if ratio < 1e-4 else "l2norm" if ratio > 1e-2 else None


def build(weights: Weights, activation: str, setting: Callable[[str, Any], Any]) -> Cts:
    """`setting(key, stock value)` gives `norm_type` and `obs_no_goal_mask`, where the variant needs them."""

    def mlp(prefix: str, activate_last: bool = False) -> nn.Sequential:
        prefix = weights.first(f"{prefix}.0.network", f"{prefix}.network") or prefix
        return weights.mlp(prefix, activation, activate_last=activate_last)

    def mixture(prefix: str, kind: type[Mixture] = Mixture) -> Mixture:
        if weights.has(f"{prefix}.experts_out"):
            backbone = mlp(f"{prefix}.experts_backbone", True) + mlp(f"{prefix}.experts_hidden", True)
            head = f"{prefix}.experts_out"
        else:
            backbone, head = mlp(f"{prefix}.experts.backbone", True), f"{prefix}.experts.experts"
        weight, bias = weights.take(f"{head}.weight").float(), weights.take(f"{head}.bias").float()
        return kind(mlp(f"{prefix}.gating_network"), backbone, weight, bias)

    gated = weights.first("student_moe_encoder.moe", "student_moe_encoder")
    encoder = mixture(gated) if gated else mlp("student_encoder")
    actor: nn.Module
    if weights.has("actor_mcp"):
        actor = mixture("actor_mcp", GaussianProduct)
    else:
        actor = mixture("actor_moe") if weights.has("actor_moe") else mlp("actor")
    check_action_size(weights, sizes(actor)[1])

    frame_size, length = frame_and_length(encoder, actor)
    latent_size = sizes(encoder)[1]
    for part, leading, frames in ((encoder, 0, length), (actor, latent_size, 1)):
        if isinstance(part, Mixture) and linears(part.backbone)[0].in_features != part.input_size:
            hidden = part.input_size - linears(part.backbone)[0].in_features
            is_stock = hidden == len(_COMMAND) * frames and locomotion_terms(1, frame_size, sizes(actor)[1])
            stock = [index not in _COMMAND for index in range(frame_size)] if is_stock else None
            part.kept = _kept(weights, part, setting("obs_no_goal_mask", stock), leading, frames, frame_size)

    # The no-goal encoder ignores norm_type, and simnorm needs whole groups.
    fixed = gated == "student_moe_encoder" or latent_size % SimNorm.GROUP
    norm = "l2norm" if fixed else setting("norm_type", None)
    if norm not in ("l2norm", "simnorm"):
        raise weights.error(f"unknown norm_type '{norm}'. Known: l2norm, simnorm.")
    return Cts(encoder, L2Norm() if norm == "l2norm" else SimNorm(latent_size), actor)


def _kept(weights: Weights, part: Mixture, mask: Any, leading: int, frames: int, frame_size: int) -> Tensor:
    """The columns that experts without the command see: `leading` ones, then the mask on each frame."""
    wanted = (linears(part.backbone)[0].in_features - leading) // frames
    is_list = isinstance(mask, list) and all(value in (True, False) for value in mask)
    if not is_list or len(mask) != frame_size or sum(mask) != wanted:
        raise weights.error(
            f"obs_no_goal_mask must be {frame_size} booleans, {wanted} of them true. "
            "Pass the config of this training run."
        )
    return torch.tensor([True] * leading + mask * frames).nonzero().flatten()


def _variant(weights: Weights) -> str:
    if weights.has("actor_moe"):
        return "dual MoE CTS" if weights.has("student_moe_encoder") else "AC-MoE CTS"
    names = {
        "actor_mcp": "MCP CTS",
        "student_moe_encoder.moe": "MoE CTS",
        "student_moe_encoder": "no-goal MoE CTS",
    }
    return names.get(weights.first(*names) or "", "CTS")
