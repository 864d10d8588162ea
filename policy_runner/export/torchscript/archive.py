"""Opening a TorchScript archive whose code can do nothing but arithmetic."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from policy_runner.core.errors import InputError
from policy_runner.export.checkpoints.file_kind import damaged

# Code that runs while loading, and operators that reach files, Python, other processes or native classes.
_BEYOND_ARITHMETIC = re.compile(r"__setstate__|__torch__\.torch\.classes\.\w+|\bops\.(?!aten\.|prim\.)\w+")
_FORBIDDEN = re.compile(
    r"(?!aten::|prim::).*|.*::(save|from_file|PythonOp|CallMethod|CallFunction|fork|rpc_.*)"
)


class Archive:
    """A TorchScript file, which is refused if its code can do more than arithmetic."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = path.read_bytes()
        with zipfile.ZipFile(io.BytesIO(self._data)) as archive:
            for name in archive.namelist():
                is_code = "/code/" in name.lower() and not name.endswith(".debug_pkl")
                if is_code and (found := _BEYOND_ARITHMETIC.search(archive.read(name).decode("latin1"))):
                    raise self._refusal(found[0])

    def load(self) -> Any:
        """A fresh module on the CPU, in evaluation mode, with the state that was saved."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return torch.jit.load(io.BytesIO(self._data), map_location="cpu").eval()
        except (RuntimeError, ValueError, IndexError, torch.jit.Error) as error:
            raise damaged(self.path, error) from None

    def check_operators(self, block: Any) -> None:
        """Refuse a graph that could do more than arithmetic, on any branch."""
        for node in block.nodes():
            if _FORBIDDEN.fullmatch(node.kind()):
                raise self._refusal(node.kind())
            for inner in node.blocks():
                self.check_operators(inner)

    def _refusal(self, what: str) -> InputError:
        return InputError(
            f"{self.path}: its code uses {what}, which is more than tensor arithmetic and is never run here. "
            "Export the training checkpoint instead."
        )
