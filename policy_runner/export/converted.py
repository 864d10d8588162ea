"""What the export pipeline asks of a network converter, and what it gets back. No torch here."""

from dataclasses import dataclass, field

from policy_runner.bundle.selftest import SelfTest


@dataclass(frozen=True)
class ModelOptions:
    """The command line's say in how the model files are written."""

    activation: str | None = None
    opset: int | None = None  # None: the fixed default
    dynamic_batch: bool = False
    input_name: str = "obs"
    rllib_sequences: bool = False  # RLlib's batched-sequence form, with state_in_N and seq_lens
    torchscript: bool = False  # also write policy.pt
    state_dict: bool = False  # also write policy.pkl
    normalizer: bool = False  # also write normalizer.npz


@dataclass(frozen=True)
class StackedInput:
    """The ONNX input holds `length` frames: term-stacked, oldest first, zero-filled at a start."""

    length: int
    term_widths: tuple[int, ...]  # of one frame


@dataclass(frozen=True)
class ConvertedModel:
    """A `policy.onnx` that was written and compared with its source."""

    source_kind: str  # for people: "rsl_rl 3.x checkpoint"
    architecture: list[str]  # for people: one line for each part
    selftest: SelfTest  # outputs are the source's, not the ONNX file's
    max_error: float
    stacked_input: StackedInput | None = None  # set where the source's config describes one frame only
    facts: dict[str, str] = field(default_factory=dict)  # "activation elu": "params/agent.yaml"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)  # what keeps the bundle from running
