"""Do the orientation, the accelerometer and the gyro tell one story, of an upright robot?"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, permutations, product

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.state import Array
from policy_runner.doctor.agreement import Agreement, Mask, compare
from policy_runner.doctor.finding import Finding
from policy_runner.doctor.readings import Readings
from policy_runner.doctor.samples import Samples
from policy_runner.estimation.filter import GRAVITY

_UP = np.array([0.0, 0.0, 1.0])
_MOST_DEGREES = 15.0  # between the two ups; walking and a coarse calibration stay well below it
_GRAVITY_TOLERANCE = 3.0  # m/s^2; a slow IMU on a trotting robot misses the impacts
_BIAS = 0.05  # rad/s
_UNUSED = Finding("unused", "this policy reads no IMU")
_NO_IMU = Finding("undecided", "no IMU message was heard")
_NO_ORIENTATION = Finding("undecided", "there is no usable orientation")
_W_FIRST = "The quaternion looks w-first. ROS takes x, y, z, w: reorder it in the driver."
_INVERSE = "The quaternion looks inverted. It must turn sensor vectors into the world."
_MOUNTING = "state the mounting in policy.yaml, such as imu_rpy: [3.14159, 0, 0] for upside down"

_Repair = Callable[[Array], Array]  # of quaternions
_RateRepair = Callable[[Array, Array], Array]  # of the gyro, given quaternions and the gyro


def fields(readings: Readings) -> Finding:
    needs = readings.setup.robot.needs
    if not needs.imu or not readings.imu:
        return _NO_IMU if needs.imu else _UNUSED
    if needs.orientation and not _all_unit(readings.imu):
        norm = np.linalg.norm(next(each for q, _, _ in readings.imu.blocks() for each in q[~_is_unit(q)]))
        detail = "it has no orientation" if np.isnan(norm) else f"its quaternion has norm {norm:.3g}"
        return Finding("fail", detail, "Use a filtered IMU topic, such as imu/data in place of imu/data_raw.")
    if needs.angular_velocity and not _has_gyro(readings.imu):
        return Finding("fail", "it has no angular velocity", "Have the driver fill `angular_velocity`.")
    return Finding("pass", "it has what the policy reads")


def orientation(readings: Readings) -> Finding:
    if not readings.setup.robot.needs.orientation:
        return Finding("unused", "this policy reads no orientation")
    if not (imu := readings.imu) or not _all_unit(imu):
        return _NO_ORIENTATION
    if _felt_up(imu) is None:
        fix = "Have the driver fill `linear_acceleration`, with gravity in it."
        return Finding("undecided", "the accelerometer shows no gravity to compare with", fix)

    def off(mend: _Repair) -> float:
        """Turned into the world, all acceleration but gravity's averages out."""
        return _degrees(imu.mean(lambda q, _, acceleration: _rotate(mend(q), acceleration)), _UP)

    angle = off(np.asarray)
    if angle <= _MOST_DEGREES:
        return Finding("pass", f"up is the same for both, within {math.ceil(angle)} deg")
    fixes = [fix for fix, mend in _quaternion_repairs() if off(mend) <= _MOST_DEGREES]
    if angle > 180 - _MOST_DEGREES:
        fixes.append(
            f"{'If it is not, the' if fixes else 'The'} IMU may be upside down with only one of the two "
            f"corrected for it: publish both in the sensor's frame (at rest, +9.81 is up), and {_MOUNTING}."
        )
    fix = " ".join(fixes) or "Publish both in the sensor's frame, with the world's z axis up."
    return Finding("fail", f"the quaternion's up is {angle:.0f} deg from the accelerometer's", fix)


def upright(readings: Readings) -> Finding:
    robot, limit = readings.setup.robot, readings.setup.guards.tilt.start_limit
    if not robot.needs.imu or not readings.imu:
        return _NO_IMU if robot.needs.imu else _UNUSED
    up, fix = _felt_up(readings.imu), f"If the robot is upright, {_MOUNTING}."
    if up is None:
        if not _all_unit(readings.imu):
            return _NO_ORIENTATION
        up = readings.imu.mean(lambda quaternions, *_: _rotate(_inverse(quaternions), _UP))
        fix += " Or the quaternion is w-first, where ROS takes x, y, z, w."
    tilt = _degrees(np.array(rotations.rotate(robot.mounting or rotations.IDENTITY, up)), _UP)
    if tilt <= limit:
        return Finding("pass", f"the base is tilted by {tilt:.0f} deg")
    state = "upside down" if tilt > 180 - limit else f"tilted by {tilt:.0f} deg"
    return Finding("fail", f"by this IMU the base is {state}, and a start allows {limit:g} deg", fix)


def accelerometer(readings: Readings) -> Finding:
    if not readings.setup.robot.needs.linear_acceleration:
        return Finding("unused", "neither the policy nor a velocity estimate reads it")
    if not readings.imu:
        return _NO_IMU
    imu = readings.imu
    fix = "Have the driver fill `linear_acceleration`, in m/s^2 and with gravity: +9.81 on z, level and at rest."
    if imu.anywhere(lambda _, __, a: ~np.isfinite(a)).any() or not imu.anywhere(lambda _, __, a: a).any():
        return Finding("fail", "it has no linear acceleration", fix)
    turn = _all_unit(imu)  # so that rocking the robot does not shorten the mean
    size = float(np.linalg.norm(imu.mean(lambda q, _, a: _rotate(q, a) if turn else a)))
    if abs(size - GRAVITY) <= _GRAVITY_TOLERANCE:
        return Finding("pass", f"it shows a gravity of {size:.1f} m/s^2")
    guess = ": it looks like g" if abs(size - 1) < 0.2 else ": gravity looks taken out" if size < 0.8 else ""
    return Finding("fail", f"it shows a gravity of {size:.1f} m/s^2{guess}", fix)


def gyro(readings: Readings) -> Finding:
    if not readings.setup.robot.needs.imu:
        return _UNUSED
    if not (imu := readings.imu) or not _all_unit(imu) or not _has_gyro(imu):
        return Finding("undecided", "it takes both an orientation and an angular velocity")
    found = _agreement(imu)
    if found.wrong.any():
        detail = f"the gyro disagrees with the orientation's change about {', '.join(compress('xyz', found.wrong))}"
        return Finding("fail", detail, _gyro_fix(imu))
    if not found.right.all():
        still = ", ".join(compress("xyz", ~found.right))
        return Finding(
            "undecided", f"too little rotation about {still}", "Rock and turn the robot meanwhile."
        )
    return Finding("pass", "it adds up to the orientation's change about all three axes")


def _agreement(
    imu: Samples, mend: _Repair = np.asarray, mend_rates: _RateRepair = lambda _, rates: rates
) -> Agreement:
    return compare(
        lambda: ((time, mend(q), mend_rates(q, rates)) for time, q, rates, _ in imu.as_sampled()),
        _turns,
        3,
        _BIAS,
    )


def _gyro_fix(imu: Samples) -> str:
    """The likeliest of the usual mistakes: the one whose repair leaves the least error."""
    first = next(imu.blocks())[0][0]
    if not imu.anywhere(lambda quaternions, *_: quaternions != first).any():
        return (
            "The orientation never changes, so the driver probably leaves it unset. Use a filtered IMU topic."
        )
    if not imu.anywhere(lambda _, rates, __: rates).any():
        return "The gyro is always zero. Have the driver fill `angular_velocity`."
    results = [(_agreement(imu, mend), fix) for fix, mend in _quaternion_repairs()]
    results += [(_agreement(imu, mend_rates=mend), fix) for fix, mend in _rate_repairs()]
    good = sorted((found.error, n, fix) for n, (found, fix) in enumerate(results) if not found.wrong.any())
    if not good:
        return "Publish the gyro in rad/s, in the frame that the orientation describes."
    return min((entry for entry in good if entry[0] <= 1.1 * good[0][0]), key=lambda entry: entry[1])[2]


def _quaternion_repairs() -> Iterator[tuple[str, _Repair]]:
    yield _W_FIRST, lambda quaternions: np.roll(quaternions, -1, axis=1)
    yield _INVERSE, _inverse


def _rate_repairs() -> Iterator[tuple[str, _RateRepair]]:
    def reordered(order: tuple[int, ...], signs: tuple[int, ...], _: Array, rates: Array) -> Array:
        return rates[:, order] * signs

    yield "The gyro looks like degrees a second. Publish rad/s.", lambda _, rates: np.radians(rates)
    fix = "The gyro looks to be in the world's frame. Publish it in the sensor's, unrotated."
    yield fix, lambda quaternions, rates: _rotate(_inverse(quaternions), rates)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        axes = ", ".join("-" * (sign < 0) + "xyz"[axis] for axis, sign in zip(order, signs, strict=True))
        yield f"The gyro's axes look mixed up. Its ({axes}) would fit.", partial(reordered, order, signs)


def _felt_up(imu: Samples) -> Array | None:
    """The mean acceleration, if it is about one gravity in m/s^2 or in g."""
    mean = imu.mean(lambda _, __, acceleration: acceleration)
    size = np.linalg.norm(mean)
    in_g = 0.8 < size < 1.2 and imu.mean(lambda _, __, acceleration: acceleration @ mean > 0.7) > 0.5
    return mean if 5 < size < 15 or in_g else None


def _has_gyro(imu: Samples) -> bool:
    return not imu.anywhere(lambda _, rates, __: ~np.isfinite(rates)).any()


def _all_unit(imu: Samples) -> bool:
    return not imu.anywhere(lambda quaternions, *_: ~_is_unit(quaternions))


def _is_unit(quaternions: Array) -> Mask:
    return np.abs(np.linalg.norm(quaternions, axis=1) - 1) <= rotations.NORM_TOLERANCE


def _degrees(a: Array, b: Array) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(a, b)), a @ b))


def _inverse(quaternions: Array) -> Array:
    return quaternions * [-1, -1, -1, 1]


def _rotate(quaternions: Array, vectors: Array) -> Array:
    unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    return np.transpose(rotations.rotate(tuple(unit.T), vectors.T))


def _turns(quaternions: Array) -> Array:
    """[N - 1, 3]: the small rotation from each sample to the next, in the sensor's frame."""
    *vector, w = rotations.multiply(tuple(_inverse(quaternions[:-1]).T), tuple(quaternions[1:].T))
    return 2 * np.transpose(np.array(vector) * np.where(np.array(w) < 0, -1, 1))
