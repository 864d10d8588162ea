"""Reading a robot's file into MuJoCo."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import mujoco

from policy_runner.core.errors import InputError, one_line
from policy_runner.core.files import check_readable

_EVERY_GROUP = 2**31 - 1


class Mjcf:
    """A model file, with MuJoCo's editable `spec` of it."""

    def __init__(self, path: Path) -> None:
        check_readable(path)
        self.path = path
        try:
            if path.suffix in (".xml", ".urdf"):
                self.spec = mujoco.MjSpec.from_file(str(path))
            else:  # MuJoCo picks its reader by the suffix
                include = f"<include file={quoteattr(str(path.resolve()))}/>"
                self.spec = mujoco.MjSpec.from_string(f"<mujoco>{include}</mujoco>")
                self.spec.modelfiledir = f"{path.resolve().parent}/"
        except Exception as error:
            raise self.error(f"MuJoCo cannot load it ({one_line(error)}). Give an MJCF file.") from None
        for key in self.spec.keys:  # they would not fit once actuators are added
            key.ctrl = []
        for index, joint in enumerate(self.spec.joints):  # an actuator finds its joint by name
            joint.name = joint.name or f"unnamed joint {index}"

    def compile(self) -> Any:
        try:
            return self.spec.compile()
        except Exception as error:
            raise self.error(self._missing_asset() or f"MuJoCo cannot load it ({one_line(error)}).") from None

    def add_floor(self) -> None:
        self.spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            size=[0, 0, 0.05],
            pos=[0, 0, 0],
            quat=[1, 0, 0, 0],
            contype=_EVERY_GROUP,
            conaffinity=_EVERY_GROUP,
            rgba=[0.4, 0.47, 0.56, 1],
            group=0,
        )

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")

    def _missing_asset(self) -> str:
        spec = self.spec
        for kind, assets, key in (
            ("mesh", spec.meshes, "meshdir"),
            ("height field", spec.hfields, "meshdir"),
            ("texture", spec.textures, "texturedir"),
        ):
            folder = self.path.parent / getattr(spec, key)
            files = [asset.file for asset in assets if asset.file]
            if missing := [file for file in files if not (folder / file).is_file()]:
                more = f", as are {len(missing) - 1} more" if len(missing) > 1 else ""
                return (
                    f"the {kind} file {missing[0]} is missing from {folder}{more}. "
                    f"Copy the model's whole folder, or correct `{key}` in its <compiler>."
                )
        return ""
