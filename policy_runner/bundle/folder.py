"""A bundle on disk: `policy.yaml`, its models and `selftest.npz`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policy_runner.bundle.schema import FORMAT, Contract
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import convert
from policy_runner.core.yaml_reader import read_yaml

CONTRACT_FILE = "policy.yaml"
MODEL_FILE = "policy.onnx"


@dataclass(frozen=True)
class Bundle:
    """A checked contract and the folder that holds its files."""

    folder: Path
    contract: Contract

    @property
    def origin(self) -> str:
        """The contract's file, for messages."""
        return str(self.folder / CONTRACT_FILE)

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.origin}: {key}: {problem}")

    def joint_indices(self, names: list[str] | None, key: str) -> list[int]:
        """Where `names` lie in the contract's joints; None stands for all of them."""
        known = list(self.contract.joints)
        if names is None:
            return list(range(len(known)))
        if not names:
            raise self.error(key, "the list is empty. Name the joints, or remove the key to mean all.")
        for name in names:
            if name not in known:
                raise self.error(key, f"'{name}' is not in `joints`. {suggest(name, known)}")
            if names.count(name) > 1:
                raise self.error(key, f"'{name}' is listed twice. Remove one.")
        return [known.index(name) for name in names]


def load_bundle(path: str | Path) -> Bundle:
    """Read the bundle in a folder, or the one whose `policy.yaml` is given."""
    path = Path(path).expanduser()
    folder = path.parent if path.name == CONTRACT_FILE else path
    if not folder.exists():
        raise InputError(f"{path}: no such bundle. Give the folder that policy-export wrote.")
    if not (folder / CONTRACT_FILE).is_file():
        raise InputError(
            f"{path}: not a bundle, which is a folder with a {CONTRACT_FILE}. "
            f"Make one: policy-export {path} -o BUNDLE"
        )
    return Bundle(folder, parse_contract(read_yaml(folder / CONTRACT_FILE), str(folder / CONTRACT_FILE)))


def parse_contract(data: Mapping[str, Any], origin: str) -> Contract:
    """Check plain data against the schema. A contract with anything left to do is refused."""
    version = data.get("format", FORMAT)
    if isinstance(version, int) and version != FORMAT:
        raise InputError(
            f"{origin}: format: this release reads format {FORMAT}, not {version!r}. "
            "Update policy_runner, or export the policy again."
        )
    if todo := data.get("todo"):
        items = "; ".join(map(str, todo)) if isinstance(todo, list) else todo
        raise InputError(
            f"{origin}: todo: the bundle is incomplete. Supply these, then remove `todo`: {items}"
        )
    contract = convert(data, Contract, origin)
    for index, model in enumerate(contract.models):
        if Path(model.file).is_absolute() or ".." in Path(model.file).parts:
            raise InputError(
                f"{origin}: models.{index}.file: '{model.file}' is outside the bundle. Copy it in."
            )
    return contract
