"""A checkpoint or TorchScript file to a verified `policy.onnx`."""

from collections.abc import Sequence
from pathlib import Path

from policy_runner.core.errors import InputError, require
from policy_runner.core.files import check_readable
from policy_runner.export.checkpoints.file_kind import MAX_BYTES, check_archive, file_kind
from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.export.locate import pick_source


def convert_network(
    source: Path, configs: Sequence[Path], options: ModelOptions, folder: Path
) -> ConvertedModel:
    """Write `folder/policy.onnx` and the extras that `options` asks for, or raise.

    Of `configs`, training configs and VecNormalize pickles are used, and the rest ignored.
    """
    path = pick_source(source)
    check_readable(path, MAX_BYTES)
    kind = file_kind(path)
    if kind in ("onnx", "other"):
        raise InputError(
            f"{path}: not a checkpoint, a TorchScript file or a sound ONNX model. Is it the right file?"
        )
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            check_archive(path)

    # torch takes seconds to import, so a wrong file is refused first.
    require("torch", "export")
    from policy_runner.export.checkpoints.context import CheckpointContext
    from policy_runner.export.checkpoints.formats import read_checkpoint
    from policy_runner.export.networks.network import one_thread
    from policy_runner.export.torchscript.reader import read_torchscript
    from policy_runner.export.writers.model_files import write_model_files

    with one_thread():
        if kind == "torchscript":
            policy = read_torchscript(path)
            if options.activation:
                policy.notes.append("--activation is not used: a TorchScript file holds its own.")
        else:
            policy = read_checkpoint(kind, CheckpointContext(path, configs, options.activation))
        return write_model_files(policy, options, folder / "policy.onnx", str(path))
