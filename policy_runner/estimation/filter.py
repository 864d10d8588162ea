"""The filter: the accelerometer predicts the velocity, and the feet that carry weight correct it."""

from collections.abc import Iterable

import msgspec

from policy_runner.bundle.legs_schema import ZERO
from policy_runner.estimation.vectors import Floats, Rows, add, turn, turn_back

GRAVITY = 9.81

# One set of constants serves every robot. They are stated for a step of STEP, and scaled to the real one.
STEP = 0.02  # s
_DRIFT = 0.02  # m/s that a step's prediction is off
_SLIP = 0.1  # m/s that a loaded foot's odometry is off
_GATE = 4.0  # variances of disagreement at which a foot counts half: it is slipping or landing
_LIFTED, _PLANTED = 0.01, 0.1  # shares of the weight between which a foot comes to be believed
_AIRBORNE = 0.02  # of one believed foot
_LONGEST_FLIGHT = 0.2  # s: a robot that is airborne for longer hangs in a harness
_DECAY = 9.0  # (s/m)^2: the weight with which a hanging robot is taken to be at rest
_BIAS_GAIN, _LARGEST_BIAS = 1.0, 0.5  # 1/s; m/s^2


class VelocityFilter(msgspec.Struct):
    """A Kalman filter on the IMU's velocity, with one variance for all three axes. Recordings store the fields."""

    velocity: Floats = ZERO  # m/s, in the world's axes
    variance: float = 1.0  # a start may come in mid-stride
    bias: Floats = ZERO  # of the accelerometer, in the body frame
    airborne: float = 0.0  # s in the air, less those on the ground since

    def predict(self, force: Floats, to_world: Rows, seconds: float) -> Floats:
        """`force` is the accelerometer's mean over `seconds`. Returns the velocity halfway through them."""
        acceleration = add(turn(to_world, add(force, self.bias, -1.0)), (0.0, 0.0, -GRAVITY))
        before, self.velocity = self.velocity, add(self.velocity, acceleration, seconds)
        self.variance += _DRIFT**2 * seconds / STEP
        return add(before, acceleration, seconds / 2)

    def correct(self, feet: Iterable[tuple[Floats, float]], to_world: Rows, seconds: float) -> None:
        """For each foot: its odometry less the predicted velocity, and the share of the weight that it carries."""
        pull, total, spread = ZERO, 0.0, _GATE * (self.variance + _SLIP**2)
        for error, load in feet:
            if load > _LIFTED:
                contact, (x, y, z) = min((load - _LIFTED) / (_PLANTED - _LIFTED), 1.0), error
                weight = contact**2 / (_SLIP**2 * (1 + (x * x + y * y + z * z) / spread))
                pull, total = add(pull, error, weight), total + weight
        in_the_air = total * _SLIP**2 < _AIRBORNE
        self.airborne = min(
            max(self.airborne + (seconds if in_the_air else -seconds), 0.0), 5 * _LONGEST_FLIGHT
        )
        # The limit is a whole number of steps, so without the half step the clock's rounding would decide.
        decay = _DECAY if in_the_air and self.airborne > _LONGEST_FLIGHT + seconds / 2 else 0.0
        self.variance = 1 / (1 / self.variance + (total + decay) * seconds / STEP)
        gain = self.variance * seconds / STEP
        self.velocity = add(add(self.velocity, pull, gain), self.velocity, -gain * decay)
        bias = add(self.bias, turn_back(to_world, pull), -_BIAS_GAIN * gain)
        self.bias = [min(max(value, -_LARGEST_BIAS), _LARGEST_BIAS) for value in bias]
