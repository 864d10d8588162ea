"""One policy's place in the robot's joint order."""

from collections.abc import Sequence

from policy_runner.control.robot_spec import RobotSpec, joint_order
from policy_runner.core.state import Array, Frame
from policy_runner.policy.loaded_policy import LoadedPolicy


class Seat:
    def __init__(self, policy: LoadedPolicy, robot: RobotSpec) -> None:
        self.policy = policy
        self.stand = robot._stand_command(policy.bundle)
        self._indices = joint_order(policy.joint_names, robot.joint_names)

    def step(self, frame: Frame, command: Sequence[float] | None) -> Array | None:
        """[5, J] for the whole robot. Joints that only other policies know are held as in `stand`."""
        position, velocity = frame.joint_pos, frame.joint_vel
        if self._indices is not None:
            position, velocity = position[self._indices], velocity[self._indices]
        out = self.policy.advance(
            position,
            velocity,
            frame.orientation,
            frame.angular_velocity,
            frame.linear_velocity,
            command,
            frame.inputs,
        )
        if out is None:
            return None
        if self._indices is None:
            return out.rows
        rows = self.stand.copy()
        rows[:, self._indices] = out.rows
        return rows
