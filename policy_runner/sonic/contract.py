"""A SONIC config as the data of an ordinary `policy.yaml`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from policy_runner.bundle.schema import FORMAT
from policy_runner.core.presets import load_preset
from policy_runner.sonic.blocks import Data, ObservationBlock
from policy_runner.sonic.config import SonicConfig
from policy_runner.sonic.files import DECODER, ENCODER, constants


@dataclass(frozen=True)
class Ports:
    """A model's one input and one output."""

    input: str
    width: int
    output: str


def contract_data(config: SonicConfig, ports: Mapping[str, Ports], clips: Mapping[str, str]) -> Data:
    """`ports` are by model file, and `clips` are paths by name."""
    facts = constants()
    preset = load_preset(facts["robot"])
    decoder = _terms(config.decoder, None)
    models: list[Data] = [{"file": DECODER, "inputs": {ports[DECODER].input: {"terms": decoder}}}]
    if config.encoder:
        encoder = ports[ENCODER]
        next(term for term in decoder if term["term"] == "token")["params"] = {"name": encoder.output}
        inputs = {encoder.input: {"terms": _terms(config.encoder, config)}}
        models.insert(
            0, {"file": ENCODER, "inputs": inputs, "quantised": {encoder.output: facts["token_step"]}}
        )
    joints = {
        name: {
            **{key: joint[key] for key in ("default", "kp", "kd")},
            "range": list(preset.joints[name].range or ()),
            "damping_kd": preset.damping_kd,
        }
        for name, joint in facts["joints"].items()
    }
    reference = {
        "standing": True,
        "height": facts["height"],
        "modes": {mode.name: mode.mode_id for mode in config.modes},
        "points": facts["points"],
        "clips": dict(clips),
    }
    scale = {name: joint["scale"] for name, joint in facts["joints"].items()}
    return copy.deepcopy(
        {
            "format": FORMAT,
            "robot": preset.name,
            "rate": facts["rate"],
            "joints": joints,
            "models": models,
            "actions": [{"target": "position", "scale": scale}],
            "reference": reference,
        }
    )


def _terms(blocks: Sequence[ObservationBlock], masked_by: SonicConfig | None) -> list[Data]:
    """With `masked_by`, each block is written only in the modes that require it."""
    terms = []
    for block in blocks:
        for term in copy.deepcopy(block.terms):
            if masked_by and masked_by.modes and "params" in term and not block.is_mode:
                modes = [mode.name for mode in masked_by.modes if block.name in mode.required_observations]
                term["params"]["modes"] = modes
            terms.append({key: value for key, value in term.items() if value})
    return terms
