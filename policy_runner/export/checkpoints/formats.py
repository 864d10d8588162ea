"""The table of checkpoint formats."""

import zlib

from policy_runner.core.errors import PolicyRunnerError, one_line
from policy_runner.export.checkpoints import cts, rl_games, rllib, rsl_rl, sb3, skrl
from policy_runner.export.checkpoints.context import CheckpointContext
from policy_runner.export.checkpoints.file_kind import FileKind
from policy_runner.export.checkpoints.unpickle import Inert, load_file
from policy_runner.export.checkpoints.weights import key_names
from policy_runner.export.networks.network import SourcePolicy

# Each has `recognises(data)` and `read(data, context)`. The first that recognises a file reads it.
FORMATS = (cts, rsl_rl, rl_games, rllib, skrl)
KNOWN = "skrl, rsl_rl, go2_rl_gym, RLlib, Stable-Baselines3 or rl_games"
_WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError, zlib.error)


def read_checkpoint(kind: FileKind, context: CheckpointContext) -> SourcePolicy:
    try:
        return sb3.read(context) if kind == "sb3" else _read_pickled(context)
    except PolicyRunnerError:
        raise
    except _WRONG_SHAPE as error:  # any value in a file or its config may have any type and size
        raise context.error(
            f"its parts do not fit each other or its config ({type(error).__name__}: "
            f"{one_line(error)[:200]}). Use the unedited files of one training run."
        ) from None


def _read_pickled(context: CheckpointContext) -> SourcePolicy:
    data = load_file(context.path)
    if isinstance(data, Inert):
        raise context.error(
            f"holds a pickled object ({type(data).__name__}), and loading it would run code from the file. "
            "Save the policy's state_dict() or TorchScript instead."
        )
    for reader in FORMATS if isinstance(data, dict) else ():
        if reader.recognises(data):
            return reader.read(data, context)
    keys = one_line(", ".join(key_names(data)[:5]))[:200]
    raise context.error(f"not a checkpoint of {KNOWN} (its keys: {keys or 'none'}). Is it the right file?")
