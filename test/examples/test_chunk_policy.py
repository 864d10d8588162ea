import runpy

import pytest
from support.environment import ROOT, need_rclpy


def test_a_policy_cloned_from_a_recording_gives_the_torch_models_targets_on_the_node(tmp_path):
    need_rclpy()
    for package in ("torch", "h5py", "mujoco"):
        pytest.importorskip(package)
    example = runpy.run_path(str(ROOT / "examples/chunk_policy/imitate.py"))
    ticks, error = example["main"](tmp_path, seconds=2.5)
    assert ticks >= 100 and error < 1e-4
