import pytest
from support.bundles import write_walker


@pytest.fixture(scope="session")
def dancer(tmp_path_factory):
    """Another policy for the same robot, with its own joint order, pose and gains."""
    joints = {name: {"default": 0.2, "kp": 40, "kd": 1} for name in ("ankle", "hip", "knee")}
    return write_walker(tmp_path_factory.mktemp("bundles") / "dancer", seed=1, joints=joints)
