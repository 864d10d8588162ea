"""The sensor rows of a recorded run, as the frames that a policy takes."""

from collections.abc import Iterator

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core import rotations
from policy_runner.core.errors import suggest
from policy_runner.core.state import Array, Frame, Needs
from policy_runner.policy.loaded_policy import LoadedPolicy


def in_policy_order(policy: LoadedPolicy, run: RecordedRun, values: Array) -> Array:
    """[..., J] of a run's per-joint values. A joint that the run lacks is NaN, if the policy only holds it."""
    used = {joint for _, joint in policy.actions.targets}
    for observer in (observer for model in policy.models for observer in model.observers.values()):
        used.update(joint for joints in observer.joints for joint in joints or ())
    ordered = np.full((*values.shape[:-1], len(policy.joint_names)), np.nan)
    for index, name in enumerate(policy.joint_names):
        if name in run.joint_names:
            ordered[..., index] = values[..., run.joint_names.index(name)]
        elif name in used:
            raise run.error(
                "joint_names",
                f"it lacks '{name}', a joint of {policy.bundle.origin}. {suggest(name, run.joint_names)}",
            )
    return ordered


def run_frames(policy: LoadedPolicy, run: RecordedRun, needs: Needs) -> Iterator[Frame]:
    """One for each row, in the policy's joint order. Raises InputError if the run does not meet `needs`."""
    origin = policy.bundle.origin

    def rows(key: str, needed: bool, width: int) -> Array:
        if not needed:
            return np.zeros((len(run), width))
        array = run.require(key, f"{origin} observes it")
        if array.shape[1] != width:
            raise run.error(key, f"it has {array.shape[1]} values a row, but {origin} takes {width}.")
        return array

    joint_pos = in_policy_order(policy, run, run.joint_pos)
    has_speeds = needs.joint_velocity or run.joint_vel is not None
    joint_vel = in_policy_order(policy, run, rows("joint_vel", has_speeds, len(run.joint_names)))
    orientation = rows("imu_quat_wxyz", needs.orientation, 4)[:, [1, 2, 3, 0]].tolist()
    gyro = rows("imu_gyro", needs.angular_velocity, 3).tolist()
    acceleration = rows("imu_accel", needs.linear_acceleration, 3).tolist()
    velocity = rows("base_lin_vel", needs.linear_velocity, 3).tolist()
    command = rows("command", bool(needs.command), needs.command_size).tolist()
    inputs = {name: rows(name, True, size) for name, size in needs.inputs.items()}
    if mounting := policy.signals.mounting:  # a run is in the base's frame, and the policy expects the IMU's
        orientation = [rotations.multiply(q, mounting) for q in orientation]
        gyro = [rotations.rotate(rotations.conjugate(mounting), v) for v in gyro]
        acceleration = [rotations.rotate(rotations.conjugate(mounting), v) for v in acceleration]
    return (
        Frame(
            time=float(run.t[k] - run.t[0]),
            joint_pos=joint_pos[k],
            joint_vel=joint_vel[k],
            joint_age=(),
            orientation=orientation[k],
            angular_velocity=gyro[k],
            linear_acceleration=acceleration[k],
            linear_velocity=velocity[k],
            command=command[k],
            inputs={name: array[k] for name, array in inputs.items()},
        )
        for k in range(len(run))
    )
