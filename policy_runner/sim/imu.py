"""Where a model file has its IMU, and what is true there."""

import math
from typing import Any

import mujoco
import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core import rotations
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.presets import load_preset, preset_names
from policy_runner.core.rotations import IDENTITY, Quaternion, Vector, conjugate, multiply
from policy_runner.sim.base import Base, ancestors
from policy_runner.sim.scenario import Scenario

_SITE, _BODY = int(mujoco.mjtObj.mjOBJ_SITE), int(mujoco.mjtObj.mjOBJ_XBODY)
_GYRO, _VELOCIMETER = int(mujoco.mjtSensor.mjSENS_GYRO), int(mujoco.mjtSensor.mjSENS_VELOCIMETER)
_INERTIAL = (
    _GYRO,
    _VELOCIMETER,
    int(mujoco.mjtSensor.mjSENS_ACCELEROMETER),
    int(mujoco.mjtSensor.mjSENS_FRAMEQUAT),
)
_SAME_ANGLE = math.radians(1)


class Imu:
    """The IMU of a model at rest in the file's own pose. `assumptions` says what the file left open.

    Readings are in the body frame: that of the link which carries the IMU, with the base's axes when all joints are
    at zero. `mounting` turns that into the sensor's frame.
    """

    def __init__(self, model: Any, data: Any, base: Base, spec: RobotSpec, scenario: Scenario) -> None:
        self._model, self._data, self._base = model, data, base
        self.assumptions: list[str] = []
        site = self._choose_site(scenario.imu)
        self._place = (_BODY, base.body) if site is None else (_SITE, site)
        link = base.body if site is None else int(model.site_bodyid[site])
        # The velocity is read where the file reads it, which need not be at the gyro.
        welded = model.body_weldid[model.site_bodyid] == model.body_weldid[link]
        meters = [each for each in self._sites_with(_VELOCIMETER) if welded[each] and not scenario.imu]
        self._velocity_place = (_SITE, meters[0]) if meters and site not in meters else self._place

        in_file = _xyzw(data.xquat[base.body])
        sensor = in_file if site is None else multiply(_xyzw(data.xquat[link]), _xyzw(model.site_quat[site]))
        # A base on its side under a level IMU is drawn with another axis up, as CAD programs export it.
        level = sensor if rotations.tilt(in_file) > 1.0 and rotations.tilt(sensor) < _SAME_ANGLE else in_file
        self._base_axes = multiply(conjugate(in_file), level)
        self._link = link if scenario.imu else self._link_of_body_frame(link, spec)
        if self._link != link:
            self._velocity_place = (_BODY, base.body)
            self.assumptions.append(
                "The IMU's readings are turned back through the waist, as the robot's preset has the node do. "
                f"To read them as they are: --imu {model.site(site).name}."
            )
        self._link_axes = multiply(conjugate(_xyzw(data.xquat[self._link])), level)
        self.mounting = self._choose_mounting(multiply(conjugate(level), sensor), spec, scenario)
        if model.body_weldid[self._link] != model.body_weldid[base.body]:
            self.assumptions.append(
                f"The IMU is on {model.body(link).name or 'a link'}, which moves against the base, and the policy "
                "reads it there. For a policy trained on the base's motion: --imu base."
            )
        self._six = np.zeros(6)

    @property
    def base_orientation(self) -> Quaternion:
        return multiply(_xyzw(self._data.xquat[self._base.body]), self._base_axes)

    def upright(self, yaw: float) -> Quaternion:
        """The orientation of the base's MuJoCo body when the robot stands with this heading, rad."""
        return multiply(rotations.from_euler(0.0, 0.0, yaw), conjugate(self._base_axes))

    def read(self) -> tuple[Quaternion, Vector, Vector, Vector]:
        """Orientation, angular velocity, linear velocity and specific force, after `mj_forward`."""
        model, data, six = self._model, self._data, self._six
        orientation = multiply(_xyzw(data.xquat[self._link]), self._link_axes)
        to_body = conjugate(orientation)
        mujoco.mj_objectVelocity(model, data, _BODY, self._link, six, 0)
        spin = rotations.rotate(to_body, six[:3].tolist())
        mujoco.mj_objectVelocity(model, data, *self._velocity_place, six, 0)
        velocity = rotations.rotate(to_body, six[3:].tolist())
        mujoco.mj_rnePostConstraint(model, data)
        mujoco.mj_objectAcceleration(model, data, *self._place, six, 0)
        # MuJoCo gives zero for a body that is fixed to the world.
        moves = model.body_dofnum[model.body_weldid[self._link]]
        force = six[3:] if moves else -model.opt.gravity
        return orientation, spin, velocity, rotations.rotate(to_body, force.tolist())

    def _sites_with(self, *sensors: int) -> list[int]:
        model = self._model
        wanted = np.isin(model.sensor_type, sensors) & (model.sensor_objtype == _SITE)
        return list(model.sensor_objid[wanted].tolist())

    def _choose_site(self, wanted: str) -> int | None:
        """None stands for the base's origin."""
        model = self._model
        sites = np.flatnonzero(self._base.bodies[model.site_bodyid]).tolist()
        names = {site: str(model.site(site).name) for site in sites}
        if wanted:
            by_name = {"base": None} | {name: site for site, name in names.items() if name}
            if wanted not in by_name:
                raise InputError(f"imu: the robot has no site '{wanted}'. {suggest(wanted, by_name)}")
            return by_name[wanted]
        gyros, sensed = self._sites_with(_GYRO), self._sites_with(*_INERTIAL)
        on_base = model.body_weldid[model.site_bodyid] == model.body_weldid[self._base.body]
        candidates = [
            site
            for site, name in names.items()
            if site in gyros or "imu" in name.lower() or (site in sensed and on_base[site])
        ]
        candidates.sort(key=lambda s: (s in gyros, s in sensed, on_base[s], names[s] == "imu"), reverse=True)
        if not candidates:
            self.assumptions.append(
                "The file shows no IMU, so it is at the base's origin. To name its site: --imu SITE."
            )
            return None
        chosen, *others = candidates
        if others:
            self.assumptions.append(
                f"The IMU is the site {names[chosen]}. For the file's other one: --imu {names[others[0]]}."
            )
        return int(chosen)

    def _link_of_body_frame(self, link: int, spec: RobotSpec) -> int:
        """The base, where the robot's preset has the node turn a torso IMU's readings back through the waist."""
        for name in {bundle.contract.robot for bundle in spec.bundles.values()} & set(preset_names()):
            preset = load_preset(str(name))
            if preset.unitree and preset.unitree.imu_joint:
                model = self._model
                between = ancestors(model, link)[len(ancestors(model, self._base.body)) :]
                return self._base.body if model.body_dofnum[between].sum() == 1 else link
        return link

    def _choose_mounting(self, in_file: Quaternion, spec: RobotSpec, scenario: Scenario) -> Quaternion | None:
        stated = spec.mounting or IDENTITY
        if _angle_between(in_file, stated) < 1e-3 or scenario.imu_mounting == "bundle":
            return spec.mounting
        if scenario.imu_mounting == "auto" and _angle_between(in_file, IDENTITY) < 1e-3:
            self.assumptions.append(
                "The file does not turn its IMU, so it is mounted as the bundle's imu_rpy says, which this run "
                "cannot check. To mount it as in the file: --imu-mounting file."
            )
            return spec.mounting
        if (angle := _angle_between(in_file, stated)) > _SAME_ANGLE:
            rpy = ", ".join(f"{round(value, 4) + 0.0:g}" for value in rotations.to_euler(in_file))
            self.assumptions.append(
                f"The IMU is mounted as in the file, {math.degrees(angle):.0f} deg from what the bundle says. If the "
                f"file is right, the bundle needs imu_rpy: [{rpy}]. If the bundle is: --imu-mounting bundle."
            )
        return in_file


def _xyzw(wxyz: Any) -> Quaternion:
    w, x, y, z = wxyz.tolist()
    return x, y, z, w


def _angle_between(a: Quaternion, b: Quaternion) -> float:
    return 2 * math.acos(min(1.0, abs(multiply(conjugate(a), b)[3])))
