import subprocess
import sys
from pkgutil import resolve_name

from support.bundles import write_bundle

from policy_runner.policy import plugins

LOADED = """
import sys
from policy_runner import Policy
Policy.load(sys.argv[1])
print(*{name.split(".")[1] for name in sys.modules if name.startswith("policy_runner.")})
"""


def test_every_name_in_the_table_resolves():
    for name in (plugins.RELEASE_READER, plugins.PLAYER_LOADER, *plugins.REFERENCE_TERMS.values()):
        assert callable(resolve_name(name))


def test_a_walking_policy_loads_neither_sonic_nor_tracking(tmp_path):
    said = subprocess.check_output(
        [sys.executable, "-c", LOADED, write_bundle(tmp_path)], text=True, timeout=60
    )
    assert set(said.split()) == {"bundle", "core", "policy"}
