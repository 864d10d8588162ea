"""A trot generator: the teacher. It reads the true base velocity, which the policy never sees."""

import numpy as np
from contract import ACTION_SCALE, DEFAULT_POSE, GAIT_PERIOD, KP

LINK = 0.213  # Thigh and calf, m.
HIP_OFFSET = 0.0955
SIDE = np.array([1, -1, 1, -1])
HIPS = np.array([[0.1934, 0.142], [0.1934, -0.142], [-0.1934, 0.142], [-0.1934, -0.142]])
LEG_PHASE = np.array([0.0, 0.5, 0.5, 0.0])  # Diagonal legs move together.
LEG_LENGTH = 0.29
STEP_HEIGHT = 0.07
SWING = 0.35  # The share of a period in which a foot moves ahead. It then comes straight down.
LEAD = 0.065  # The lag of the PD law plus a typical delay, s.
SUPPORT = 105.0  # The share of the robot's weight that is carried by feed-forward, N.
CATCH, BRAKE = 0.075, 0.21  # How far a swinging and a carrying foot shift for a velocity error, m per m/s.


def leg_phases(phase: np.ndarray) -> np.ndarray:
    """[N, 4] in [0, 1). A leg swings in the first half and carries in the second."""
    return (phase[:, None] + LEG_PHASE) % 1


def foot_lift(phase: np.ndarray) -> np.ndarray:
    """How high each foot should be, [N, 4] in m."""
    return STEP_HEIGHT * np.maximum(np.sin(2 * np.pi * leg_phases(phase)), 0) ** 1.5


def velocity_at_hips(twist: np.ndarray) -> np.ndarray:
    """[N, 4, 2] from (forward, left, turn)."""
    return twist[:, None, :2] + twist[:, None, 2:] * HIPS[:, ::-1] * (-1, 1)


def inverse_kinematics(x: np.ndarray, y: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Joint angles [N, 4, 3] for feet that are (x, y, down) from the thigh joints, each [N, 4]."""
    out = y + SIDE * HIP_OFFSET
    drop = np.sqrt(out**2 + down**2 - HIP_OFFSET**2)
    hip = np.arctan2(out, down) - np.arctan2(SIDE * HIP_OFFSET, drop)
    half_bend = np.arccos(np.minimum(np.hypot(x, drop) / (2 * LINK), 0.9))
    return np.stack([hip, half_bend - np.arctan2(x, drop), -2 * half_bend], axis=-1)


def teacher(phase: np.ndarray, command: np.ndarray, twist: np.ndarray, stepping: np.ndarray) -> np.ndarray:
    """Actions [N, 12] that bring the measured `twist` to `command`, or stand where not `stepping`."""
    phase, stepping = phase + LEAD / GAIT_PERIOD, stepping[:, None]
    legs = leg_phases(phase)
    swinging = legs < 0.5
    # From -1, behind the hip, to 1, ahead of it.
    along = np.where(swinging, -np.cos(np.pi * np.minimum(legs / SWING, 1)), 3 - 4 * legs)
    stride = velocity_at_hips(command) * GAIT_PERIOD / 4 * along[..., None]
    gain = np.where(swinging, CATCH * (1 + along) / 2, BRAKE)
    foot = np.clip(stride + gain[..., None] * velocity_at_hips(twist - command), -0.18, 0.18)
    x, y = foot[..., 0] * stepping - 0.02, foot[..., 1] * stepping
    angles = inverse_kinematics(x, y, LEG_LENGTH - foot_lift(phase) * stepping)

    # The joints are springs: aim past the pose by the torque that carries the weight.
    load = SUPPORT / 4 * (1 - np.clip(2 * np.sin(2 * np.pi * legs), -1, 1) * stepping)
    levers = np.stack([-y - SIDE * HIP_OFFSET, x, -LINK * np.sin(angles[..., 1] + angles[..., 2])], axis=-1)
    target = angles.reshape(-1, 12) + (load[..., None] * levers).reshape(-1, 12) / KP
    return (target - DEFAULT_POSE) / ACTION_SCALE
