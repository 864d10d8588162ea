"""A ROS graph of one's own, so that nothing simulated can reach a real robot."""

import fcntl
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from policy_runner.core.errors import InstallError

# Robots use 0 and vendors' simulators 1. Above 101, DDS ports collide with Linux's ephemeral ones.
_DOMAINS = range(20, 102)
# Each of these can make discovery reach beyond this machine.
_WIDENING = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "CYCLONEDDS_URI",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
)


@contextmanager
def isolated_environment() -> Iterator[dict[str, str]]:
    """This process's environment, held to localhost and to a domain id that no other run of ours has."""
    environment = {name: value for name, value in os.environ.items() if name not in _WIDENING}
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if environment.get("ROS_DISTRO") == "humble":  # later distributions warn about this variable
        environment["ROS_LOCALHOST_ONLY"] = "1"
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            continue
        path = Path(tempfile.gettempdir(), f"policy_runner-{os.getuid()}-domain-{domain}.lock")
        with path.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield {**environment, "ROS_DOMAIN_ID": str(domain)}
            return
    raise InstallError("every ROS domain id is taken by other simulations. Stop some and try again.")
