import pytest
from support.bags import policy_run


@pytest.fixture(scope="session")
def run(walker):
    return policy_run(walker)
