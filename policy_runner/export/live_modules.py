"""A policy in a training process as a network. Only a copy is touched, so training can go on."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from policy_runner.core.errors import InputError, one_line
from policy_runner.export.checkpoints import cts
from policy_runner.export.checkpoints.weights import Weights
from policy_runner.export.networks import blocks
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import Network, SourcePolicy

_OWN_NORMALIZERS = ("student_obs_normalizer", "actor_obs_normalizer", "obs_normalizer")


class _CopyToCpu(TorchFunctionMode):
    """A policy holds results of its last update, which deepcopy refuses while they carry gradients."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__:
            return args[0].detach().cpu().clone()
        return func(*args, **(kwargs or {}))


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor], owner: Any = None) -> None:
        super().__init__()
        self.function, self.owner = function, owner  # tracing needs the owner's weights registered

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def read_live(policy: Any, normalizer: Any) -> SourcePolicy:
    kind = f"the live {type(policy).__name__}"
    with _CopyToCpu(), torch.inference_mode(False):
        policy, normalizer = copy.deepcopy((policy, normalizer))
    for part in (policy, normalizer, *getattr(policy, "__dict__", {}).values()):
        if isinstance(part, nn.Module):
            part.cpu().eval().requires_grad_(False)

    own = _first(policy, *_OWN_NORMALIZERS)
    if normalizer is None or isinstance(normalizer, nn.Identity):
        normalizer = getattr(policy, own) if own else nn.Identity()
    elif not isinstance(normalizer, nn.Module):
        normalizer = _Function(normalizer)
    if own:
        setattr(policy, own, normalizer)

    try:
        network = _network(policy, normalizer, kind).eval()
        act = _own_inference(policy)

        @torch.no_grad()
        def episode(frames: Tensor) -> dict[str, Tensor]:
            """The actions are the policy's own, where it has a method that gives them."""
            outputs = network.episode(frames)
            if act is not None:
                _start_episode(policy, network)
                rows = (frame[None] if own else normalizer(frame[None]) for frame in frames)
                outputs["actions"] = torch.stack([act(row).reshape(1, -1).clone() for row in rows])
            return outputs

        episode(torch.ones(1, network.obs_size))
    except InputError:
        raise
    except (RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{kind}: does not run as an actor on one observation vector ({one_line(error)[:200]}). "
            "Save it with torch.jit.script, and pass that file to policy-export."
        ) from error
    return SourcePolicy(kind, network, episode, {})


def _first(owner: Any, *names: str) -> str | None:
    return next((name for name in names if getattr(owner, name, None) is not None), None)


def _network(policy: Any, normalizer: nn.Module, kind: str) -> Network:
    if _first(policy, *cts.ENCODERS):
        return _cts(policy, normalizer, kind)
    if hasattr(policy, "compute"):  # skrl
        mean = _Function(lambda obs: policy.compute(_skrl_inputs(obs), role="policy")[0], policy)
        return Actor(mean, normalizer=normalizer, obs_size=policy.num_observations)
    name = _first(policy, "student", "actor", "mlp")
    if name is None and not isinstance(policy, nn.Sequential):
        raise InputError(f"{kind}: has no actor, student or mlp. Pass the policy module, not its runner.")
    body = getattr(policy, name) if name else policy
    memory = _first(policy, "memory_s" if name == "student" else "memory_a", "rnn")
    if memory is None and getattr(policy, "is_recurrent", False):
        raise InputError(
            f"{kind}: is recurrent, but has no memory_a, memory_s or rnn. Export it as TorchScript."
        )

    head: list[nn.Module] = []
    if hasattr(getattr(policy, "distribution", None), "as_deterministic_output_module"):
        head = [policy.distribution.as_deterministic_output_module()]
    elif getattr(policy, "state_dependent_std", False):
        head = [blocks.Mean(blocks.linears(body)[-1].out_features // 2)]
    return Actor(
        body, normalizer=normalizer, memory=getattr(policy, memory).rnn if memory else None, head=head
    )


def _cts(policy: nn.Module, normalizer: nn.Module, kind: str) -> Network:
    """Its parts have changed form between versions while its keys have not, so it is rebuilt from those."""
    student = list(getattr(policy, _first(policy, *cts.ENCODERS) or "").modules())
    known = {
        type(make()): name for name, make in blocks.ACTIVATIONS.items() if name not in ("identity", "softmax")
    }
    activation = next((known[type(layer)] for layer in student if type(layer) in known), "identity")

    def setting(key: str, _stock: Any) -> Any:
        if key == "norm_type":
            return "simnorm" if any(type(layer).__name__ == "SimNorm" for layer in student) else "l2norm"
        masks = (getattr(module, key) for module in policy.modules() if hasattr(module, key))
        return torch.as_tensor(next(masks, [])).tolist()

    weights = Weights(policy.state_dict(), kind)
    network = cts.build(weights, activation, setting)
    weights.check_all_used(*cts.UNNEEDED, "*obs_no_goal_mask", "*normalizer.*")
    network.normalizer = None if isinstance(normalizer, nn.Identity) else normalizer
    return network.requires_grad_(False)


def _own_inference(policy: Any) -> Callable[[Tensor], Tensor] | None:
    if hasattr(policy, "compute"):

        def mean(obs: Tensor) -> Tensor:
            actions, *_, outputs = policy.act(_skrl_inputs(obs), role="policy")
            return outputs.get("mean_actions", actions)

        return mean
    # From rsl_rl 3, the observation is a dict of groups. The exported input is those groups joined.
    groups = getattr(policy, "obs_groups", None)
    if isinstance(groups, list):
        policy.obs_groups = ["obs"]
        return lambda obs: policy({"obs": obs})
    if not hasattr(policy, "act_inference"):
        return None
    if isinstance(groups, dict):
        policy.obs_groups = {name: ["obs"] for name in groups}
        return lambda obs: policy.act_inference({"obs": obs})
    return policy.act_inference


def _skrl_inputs(obs: Tensor) -> dict[str, Tensor]:
    return {"observations": obs, "states": obs}  # skrl 2 and skrl 1


def _start_episode(policy: Any, network: Network) -> None:
    """The state of the training batch makes way for that of one robot."""
    for name in ("memory_a", "memory_s", "rnn"):
        for attribute in ("hidden_states", "hidden_state"):
            if hasattr(getattr(policy, name, None), attribute):
                setattr(getattr(policy, name), attribute, None)
    if isinstance(getattr(policy, "history", None), Tensor) and network.states:
        policy.history = network.states[0].zeros()
