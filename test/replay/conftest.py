import pytest
from support.bags import policy_run, standard_messages, write_bag
from support.bundles import write_walker


@pytest.fixture(scope="session")
def walker(tmp_path_factory):
    return write_walker(tmp_path_factory.mktemp("bundles") / "walker")


@pytest.fixture(scope="session")
def other_walker(tmp_path_factory):
    return write_walker(tmp_path_factory.mktemp("bundles") / "other", seed=5)


@pytest.fixture(scope="session")
def run(walker):
    return policy_run(walker)


@pytest.fixture(scope="session")
def bag(run, tmp_path_factory):
    """The walker's run, as another controller's bag. Shared: copy it before changing it."""
    return write_bag(tmp_path_factory.mktemp("bags") / "walk", standard_messages(run))
