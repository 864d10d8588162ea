import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from support import message_packages
from support.bundles import write_walker
from support.environment import need_corpus, need_rclpy

from policy_runner.ros.isolation import isolated_environment

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_finish():
    """A full collection of all that the tests import would stall a test that is feeding a node."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _never_reach_a_robot(tmp_path_factory):
    with isolated_environment() as environment:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment, ROS_HOME=str(tmp_path_factory.mktemp("ros_home")))
        yield


@pytest.fixture(scope="session")
def corpus():
    return need_corpus()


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


@pytest.fixture(scope="session")
def walker(tmp_path_factory):
    return write_walker(tmp_path_factory.mktemp("bundles") / "walker", command={"limits": [[-1, 1]] * 3})
