import pytest
from support.bundles import write_walker
from support.environment import need_rclpy


@pytest.fixture(scope="session")
def ros():
    """The rig's module, where rclpy is installed."""
    need_rclpy()
    from support import rig

    return rig


@pytest.fixture(scope="session")
def walker(tmp_path_factory):
    return write_walker(tmp_path_factory.mktemp("bundles") / "walker", command={"limits": [[-1, 1]] * 3})
