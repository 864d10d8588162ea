"""`joint_states` and `imu` from a Unitree robot's LowState, for RViz, TF and bags."""

import math
from typing import Annotated

from sensor_msgs.msg import Imu, JointState

from policy_runner.core.state import Frame, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.messages import JointStateEncoder, encode_imu
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension


class StateParameters(Record, frozen=True):
    """The parameter about standard topics on a Unitree robot."""

    state_rate: Annotated[
        float,
        doc(
            "A Unitree's `lowstate` is republished as `joint_states` and `imu` at this rate in Hz, at most "
            "once a tick. 0 turns that off.",
            ge=0,
            le=1000,
        ),
    ] = 0.0


class StatePublisher(Extension):
    """Publishes every motor under its name in the vendor's URDF, and the IMU in the base's frame."""

    Parameters = StateParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: StateParameters) -> bool:
        return parameters.state_rate > 0 and isinstance(node.interface.sensors, LowState)

    def __init__(self, node: NodeContext, parameters: StateParameters) -> None:
        assert isinstance(node.interface.sensors, LowState)
        self._state = node.interface.sensors
        self._clock = node.ros.get_clock()
        self._encoder = JointStateEncoder(list(self._state.motors.preset.joints))
        self._joints = node.ros.create_publisher(JointState, "joint_states", 10)
        self._imu = node.ros.create_publisher(Imu, "imu", 10)
        # Counted in ticks, so that neither jitter nor a jump of the clock changes the rate.
        self._per_tick = parameters.state_rate * node.robot.period
        self._owed = 1.0
        self._seen = -math.inf  # when the last tick's sample was received

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        state = self._state
        if not frame.step or state.time == self._seen:  # a silent robot must not look alive
            return
        self._seen = state.time
        if self._owed >= 1.0:
            self._owed %= 1.0
            stamp = max(self._clock.now().nanoseconds - round((frame.time - state.time) * 1e9), 0)
            self._joints.publish(self._encoder.encode(stamp, state.all_joints()))
            self._imu.publish(encode_imu(stamp, *state.imu(), state.motors.unitree.base_link))
        self._owed += self._per_tick
