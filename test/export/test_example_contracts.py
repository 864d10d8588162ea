"""The contracts in examples/ for policies whose rules are in upstream's code, against the corpus's runs."""

from functools import cache

import numpy as np
import pytest
from support.corpus_bundles import CorpusPolicy
from support.environment import ROOT
from support.frames import make_supervisor

from policy_runner import Policy, RobotState
from policy_runner.bundle.run_file import read_run
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import first_disagreement, recorded_inputs

WALKERS = {
    "playground_g1": CorpusPolicy("g1_29dof_mjlab", 0.64),
    "playground_apollo": CorpusPolicy("apollo", 0.45),
    "holosoma_g1": CorpusPolicy("g1_29dof_mjlab", 0.42),
    "booster_gym_t1": CorpusPolicy("t1_12dof", 0.47),
    "asap_locomotion": CorpusPolicy("g1_29dof", 0.40),
    "tron1_pointfoot": CorpusPolicy("tron1_pointfoot", 0.57),
}
RUNS = [(name, file) for name in WALKERS for file in ("golden", "golden_stop")]


@pytest.fixture(scope="module")
def bundle(corpus, tmp_path_factory):
    @cache
    def export(name):
        if name == "booster_gym_t1":
            pytest.importorskip("torch")
        output, config = tmp_path_factory.mktemp(name), ROOT / "examples" / name / "policy.yaml"
        robot = [str(WALKERS[name].robot_file)] if name in WALKERS else []
        assert export_bundle(ExportRequest(corpus / "policies" / name, output, [config], robot)).complete
        return output

    return export


@pytest.mark.parametrize(("name", "file"), [*RUNS, ("playground_leap", "golden")])
def test_it_gives_the_recorded_targets_from_row_0(corpus, bundle, name, file):
    # On the first step after a stop, Booster's program shows a phase that its training never does.
    rows = 137 if (name, file) == ("booster_gym_t1", "golden_stop") else 200
    path = corpus / "policies" / name / f"{file}.npz"
    golden, policy = dict(np.load(path)), Policy.load(bundle(name))
    assert policy.joint_names == golden["joint_names"].tolist()
    for k in range(rows):
        state = RobotState(
            joint_pos=golden["joint_pos"][k],
            joint_vel=golden["joint_vel"][k],
            orientation_xyzw=golden["imu_quat_wxyz"][k, [1, 2, 3, 0]],
            angular_velocity=golden["imu_gyro"][k],
            linear_velocity=golden["base_lin_vel"][k],
        )
        inputs = {key: golden[key][k] for key in policy.needs.inputs}
        out = policy.step(state, golden["command"][k], inputs=inputs)
        assert out.position == pytest.approx(golden["joint_target"][k], abs=1e-4), k

    loaded, run = load_policy(bundle(name)), read_run(path).head(rows)
    assert loaded.self_tested and len(recorded_inputs(loaded, run)) == len(loaded.models)
    assert first_disagreement(loaded, run) is None


@pytest.mark.parametrize("name", WALKERS)
def test_it_walks_at_its_listed_speed(bundle, name):
    pytest.importorskip("mujoco")
    from policy_runner.sim.local import run_local
    from policy_runner.sim.scenario import Scenario

    scenario = Scenario(robot=str(WALKERS[name].robot_file), command=[0.5, 0.0, 0.0], seconds=20)
    outcome = run_local(make_supervisor(bundle(name)), scenario)
    assert outcome.upright, outcome
    assert outcome.mean_velocity[0] == pytest.approx(WALKERS[name].speed, abs=0.05)
