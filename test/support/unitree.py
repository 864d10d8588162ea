"""Bundles for Unitree robots, and their messages made and read by rclpy's own serialiser.

The functions on messages need `message_packages.installed()`.
"""

import importlib
import struct

import numpy as np

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.presets import load_preset
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.policy.loading import load_policies
from support.bundles import contract, write_bundle

_BITS = {"select": 3, "R2": 4, "L2": 5, "A": 8, "B": 9, "X": 10, "Y": 11, "up": 12, "down": 14}


def write_unitree_bundle(folder, preset, names=None, seed=0, **overrides):
    """A seeded policy for the preset's joints, sorted by name so that no joint's index is its slot."""
    names = names or sorted(load_preset(preset).joints)
    joints = {name: {"default": 0.1, "kp": 20, "kd": 0.5, "damping_kd": 4} for name in names}
    data = contract(**{"joints": joints, "robot": preset, **overrides})
    return write_bundle(folder, data, 9 + 3 * len(names), actions=len(names), seed=seed)


def supervise(*bundles, **settings):
    return Supervisor(load_policies(bundles), Settings(**settings))


def connect(*bundles, **settings):
    """(supervisor, interface)"""
    supervisor = supervise(*bundles)
    return supervisor, build_interface(
        supervisor.robot, InterfaceSettings(**{"output": "unitree", **settings})
    )


def message_class(family, name):
    return getattr(importlib.import_module(f"unitree_{family}.msg"), name)


def low_state(family, tick=1, quaternion=(1, 0, 0, 0), gyro=(0, 0, 0), machine=5, buttons=(), **sticks):
    """Motor i is at i / 100 rad, and moves at -i / 100 rad/s. The quaternion is w first."""
    state = message_class(family, "LowState")(tick=tick)
    state.imu_state.quaternion = np.array(quaternion, np.float32)
    state.imu_state.gyroscope = np.array(gyro, np.float32)
    for slot, motor in enumerate(state.motor_state):
        motor.q, motor.dq = slot / 100, -slot / 100
    if family == "hg":
        state.mode_machine = machine
    remote = bytearray(40)
    struct.pack_into("<H", remote, 2, sum(1 << _BITS[name] for name in buttons))
    for stick, value in sticks.items():
        struct.pack_into("<f", remote, {"lx": 4, "rx": 8, "ry": 12, "ly": 20}[stick], value)
    state.wireless_remote = np.frombuffer(remote, np.uint8)
    return state


def motor_rows(command):
    """[5, slots] of a LowCmd: q, dq, tau, kp, kd."""
    return np.array([[motor.q, motor.dq, motor.tau, motor.kp, motor.kd] for motor in command.motor_cmd]).T
