import pytest
from support import message_packages
from support.environment import need_rclpy


@pytest.fixture(scope="session")
def ros():
    """The rig's module, where rclpy is installed."""
    need_rclpy()
    from support import rig

    return rig


@pytest.fixture(scope="module")
def packages():
    """Unitree's and the controller manager's messages. The first use compiles them."""
    with message_packages.installed():
        yield
