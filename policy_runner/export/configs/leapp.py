"""The YAML file of a LEAPP export: finding it, and the names of its tensors' elements."""

from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Data

# Isaac Lab hands these to LEAPP whole, whatever part of them a term takes. A target has its action's order.
_WHOLE_ROBOT = ("state:robot:joint_pos", "state:robot:joint_vel")


def recognise(data: Data) -> bool:
    return isinstance(data.get("models"), dict) and isinstance(data.get("pipeline"), dict)


def exports_in(folder: Path) -> list[Section]:
    """The exports whose YAML lies in `folder`. LEAPP always puts the models beside it."""
    found = []
    for path in sorted(folder.glob("[!.]*.y*ml")):
        try:
            data = read_yaml(path)
        except InputError:
            if any(folder.glob("*_initial_values.safetensors")) and path.stem == folder.resolve().name:
                raise  # any other file is for the reader of its own format to report
            continue
        if recognise(data):
            found.append(Section(data, str(path)))
    return found


def element_names(tensor: Section) -> list[str] | None:
    """The names along a tensor's one named axis, if it has such."""
    axes = tensor.get("element_names", list[list[str] | str | None], [])
    named = [axis for axis in axes if isinstance(axis, list)]
    if len(named) != 1:
        return None
    return Section({"element_names": named[0]}, tensor.origin, tensor.prefix).distinct("element_names", str)


def joint_orders(run: Path) -> dict[str, list[str]]:
    """The simulated robot's joints in the environment's order, by each export in a run folder that states it.

    Isaac Lab writes an export into a folder of the run that is named after the task.
    """
    orders: dict[str, list[str]] = {}
    for folder in sorted({path.parent for path in run.glob("[!.]*/*.y*ml") if path.stem == path.parent.name}):
        for root in exports_in(folder):
            for node in root.child("models").children().values():
                for tensor in node.items("inputs"):
                    if tensor.data.get("isaaclab_connection") in _WHOLE_ROBOT and (
                        names := element_names(tensor)
                    ):
                        orders.setdefault(root.origin, names)
    return orders
