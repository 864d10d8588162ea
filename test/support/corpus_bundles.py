"""The corpus's locomotion policies as bundles, each exported at most once a process."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from support.environment import CORPUS, ROOT, need_corpus


@dataclass(frozen=True)
class CorpusPolicy:
    robot: str  # the model's name in the corpus
    speed: float  # m/s, for a command of 0.5
    needs_torch: bool = True
    joints: str | None = None
    configs: tuple[Path, ...] = ()

    @property
    def robot_file(self):
        return CORPUS / "robots" / f"{self.robot}.xml"


POLICIES = {
    "g1_velocity": CorpusPolicy("g1_29dof", 0.48, needs_torch=False),
    "go1_playground": CorpusPolicy(
        "go1", 0.51, needs_torch=False, configs=(ROOT / "examples/go1_playground/policy.yaml",)
    ),
    "go2_cts": CorpusPolicy("go2", 0.39),
    "g1_lstm": CorpusPolicy("g1_12dof", 0.48),
    "go2_himloco": CorpusPolicy("go2", 0.44),
    "go2w_robot_lab": CorpusPolicy("go2w", 0.47),
    "h1_isaaclab": CorpusPolicy("h1_19dof", 0.47, joints="isaaclab"),
}


@cache
def corpus_bundle(name):
    """The bundle's folder, which all tests share: copy it before changing it. Skips what cannot be built."""
    policy, source = POLICIES[name], need_corpus() / "policies" / name
    if policy.needs_torch:
        pytest.importorskip("torch")
    scratch = Path(tempfile.mkdtemp(prefix="corpus-bundle-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    request = ExportRequest(
        source, scratch / name, policy.configs, [str(policy.robot_file)], ContractOptions(policy.joints)
    )
    assert export_bundle(request).todo == []
    return scratch / name
