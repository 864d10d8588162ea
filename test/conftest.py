import os

import pytest
from hypothesis import HealthCheck, settings
from support.environment import need_corpus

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
