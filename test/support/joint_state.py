"""A JointState's bytes, read field by field."""

from types import SimpleNamespace

from policy_runner.interfaces.cdr import Reader


def decode_joint_state(data):
    reader = Reader(data)
    stamp = reader.header()
    names = [reader.string() for _ in range(reader.length())]
    position, velocity, effort = (reader.array("d") for _ in range(3))
    return SimpleNamespace(stamp=stamp, names=names, position=position, velocity=velocity, effort=effort)
