"""A stack is run, its contract is derived from the run alone, and the bundle must then act as the stack does."""

import numpy as np
import pytest
import yaml
from support.stacks import FRESH, STOP, WALK, Stack, largest_target_error


def derive_and_compare(stack, folder, *runs, **options):
    report = stack.export(folder, *runs, **options)
    assert (report.todo, report.complete, report.checked_against_run) == ([], True, True)
    fresh = stack.record(FRESH, 160, seed=9, from_rest=False)
    assert largest_target_error(folder / "bundle", fresh) < 1e-4
    return yaml.safe_load((folder / "bundle/policy.yaml").read_text())


def observation(contract):
    return contract["models"][0]["inputs"]["obs"]


# The usual runs leave two of the stacks open: the todo, and the commands of a run that settles it.
OPEN = {
    # The stop comes after exactly three gait cycles, where a pause and a restart are the same.
    9: ("runs on, pauses or restarts", FRESH),
    # The summed targets run away, so three actions are inside their clip on only 3 to 11 rows of the walk.
    11: ("no single value of the action gives the targets of joint_1, joint_2, joint_3", None),
}


@pytest.mark.parametrize("seed", [*range(30), 39])
def test_a_random_stack_gives_the_same_targets_on_fresh_inputs(tmp_path, seed):
    stack = Stack.random(seed)
    runs = [stack.record(WALK), stack.record(STOP, seed=1)]
    if seed in OPEN:
        words, commands = OPEN[seed]
        assert words in " ".join(stack.export(tmp_path, *runs).todo)
        if commands is None:
            return
        runs.append(stack.record(commands, seed=2))
    derive_and_compare(stack, tmp_path, *runs)


def test_two_stops_that_end_whole_gait_cycles_apart(tmp_path):
    stack = Stack()
    stack.terms.append({"name": "clock"})
    stack.clock |= {"hertz": 1 / 0.64, "shows": "zeros"}
    commands = [(0, (0.5, 0, 0)), (30, (0, 0, 0)), (73, (0.3, 0.2, -0.1)), (110, (0, 0, 0))]
    derive_and_compare(stack, tmp_path, stack.record([*commands, (73 + 96, (-0.2, -0.1, 0.2))]))


def test_an_action_that_is_clipped_for_the_targets_alone(tmp_path):
    stack = Stack()
    run = stack.record()
    limit = round(float(np.sort(np.abs(run["action"]).max(axis=0))[-3]) - 0.02, 2)
    reach = 0.25 * limit
    run["joint_target"] = np.clip(run["joint_target"], stack.default - reach, stack.default + reach)
    assert stack.export(tmp_path, run).checked_against_run
    sensors = stack.sensors(FRESH, seed=9)
    fresh = stack.record(sensors=sensors | {"joint_vel": 50 * sensors["joint_vel"]})
    fresh["joint_target"] = np.clip(fresh["joint_target"], stack.default - reach, stack.default + reach)
    assert largest_target_error(tmp_path / "bundle", fresh) < 1e-4


@pytest.mark.parametrize("terms", [5, 6], ids=["no last action", "last action"])
def test_like_joints_at_their_limits_do_not_clip_the_others(tmp_path, terms):
    stack = Stack()
    del stack.terms[terms:]
    stack.default[:3] = -1.5
    stack.weights(21 if terms == 5 else 27)[:, :3] *= 0.01
    run = stack.record()
    run["joint_target"][:, :3] = run["joint_target"][:, :3].clip(-1.5567, -1.4433)
    assert stack.export(tmp_path, run).checked_against_run
    (action,) = yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text())["actions"]
    assert "raw_clip" not in action and set(action["clip"]) == {"joint_0", "joint_1", "joint_2"}


def test_the_contract_is_what_a_person_would_write(tmp_path):
    stack = Stack(3)
    stack.groups = [(stack.terms, [0, 1, 2], "frame", "zeros")]
    assert derive_and_compare(stack, tmp_path) == {
        "format": 1,
        "rate": 50,
        "joints": {
            "joint_2": {"default": 0.9, "kp": 22, "kd": 0.6},
            "joint_1": {"default": 0.15, "kp": 21, "kd": 0.6},
            "joint_0": {"default": -0.6, "kp": 20, "kd": 0.6},
        },
        "models": [
            {
                "file": "policy.onnx",
                "inputs": {
                    "obs": {
                        "history": {"length": 3, "order": "newest_first", "layout": "frame", "fill": "zeros"},
                        "terms": [
                            {"term": "angular_velocity", "scale": 0.25},
                            {"term": "projected_gravity"},
                            {"term": "velocity_command", "scale": [2, 2, 0.25]},
                            {"term": "joint_pos_rel"},
                            {"term": "joint_vel", "scale": 0.05},
                            {"term": "last_action"},
                        ],
                    }
                },
            }
        ],
        "actions": [{"target": "position", "scale": 0.25}],
    }


@pytest.mark.parametrize(("name", "term"), [("gravity", "projected_gravity"), ("euler", "euler_angles")])
def test_gravity_and_euler_angles_are_told_apart_at_half_a_degree(tmp_path, name, term):
    stack = Stack()
    stack.tilt = 0.008
    stack.terms[1] = {"name": name, "pick": [0, 1]}
    assert observation(derive_and_compare(stack, tmp_path))["terms"][1]["term"] == term


@pytest.mark.parametrize("rate", [83.0, 1 / 0.012, 100.0])
def test_sixty_six_frames_with_a_clock_that_ignores_the_command(tmp_path, rate):
    stack = Stack(3)
    stack.rate = rate
    stack.terms.insert(0, {"name": "clock"})
    stack.groups = [(stack.terms, list(range(66))[::-1], "frame", "zeros")]
    contract = derive_and_compare(stack, tmp_path)
    assert contract["rate"] == rate
    assert observation(contract)["history"] == {"length": 66, "layout": "frame", "fill": "zeros"}
    assert observation(contract)["terms"][0] == {
        "term": "gait_clock",
        "params": {"period": 0.8},
        "select": [1, 0],
    }


def test_a_clock_that_turns_only_a_quarter_in_the_run(tmp_path):
    stack = Stack()
    stack.terms.append({"name": "clock"})
    stack.clock["hertz"] = 1 / 16
    assert observation(derive_and_compare(stack, tmp_path))["terms"][-1]["params"] == {"period": 16}


def test_a_wheels_position_target_is_ignored(tmp_path):
    stack = Stack()
    stack.wheels = [0, 1]
    run = stack.record()
    run["joint_target"][:, :2] += run["joint_velocity_target"][:, :2]
    assert [action["target"] for action in derive_and_compare(stack, tmp_path, run)["actions"]] == [
        "position",
        "velocity",
    ]


def test_a_frequency_that_levels_off(tmp_path):
    stack = Stack()
    stack.terms.append({"name": "clock"})
    stack.clock |= {"gain": 1.0, "most": 1.7}
    params = observation(derive_and_compare(stack, tmp_path))["terms"][-1]["params"]
    assert params == {"period": 0.8, "frequency_gain": 1, "max_frequency": 1.7}


@pytest.mark.parametrize("low_pass", [1.0, 0.7])
def test_a_rate_limit_on_the_targets(tmp_path, low_pass):
    stack = Stack()
    stack.low_pass, stack.target_rate = low_pass, 1.5
    (action,) = derive_and_compare(stack, tmp_path)["actions"]
    assert (action.get("low_pass", 1.0), action["rate_limit"]) == (low_pass, 1.5)


def test_outputs_for_joints_that_are_held_get_a_scale_of_zero(tmp_path):
    stack = Stack()
    stack.action_scale[[1, 2]] = 0.0
    stack.terms[3]["scale"] = stack.terms[4]["scale"] = np.array([1, 1, 1, 0, 0, 1])
    assert list(derive_and_compare(stack, tmp_path)["actions"][0]["scale"].values()) == [0.25] * 3 + [
        0,
        0,
        0.25,
    ]


def test_an_array_of_the_users_own_becomes_an_input(tmp_path):
    stack = Stack()
    stack.terms.append({"name": "scan", "of": lambda now: now["scan"], "scale": 5.0})
    sensors = stack.sensors(WALK) | {"scan": np.random.default_rng(0).random((200, 4), np.float32)}
    run = stack.record(sensors=sensors)
    assert stack.export(tmp_path, run).sensors[-1] == "inputs.scan"
    assert largest_target_error(tmp_path / "bundle", run) < 1e-4


def test_runs_may_list_the_joints_in_different_orders(tmp_path):
    stack = Stack()
    other = stack.record(STOP, seed=1)
    other |= {key: np.roll(other[key], 2, axis=-1) for key in other if key.startswith(("joint_", "k"))}
    derive_and_compare(stack, tmp_path, stack.record(WALK), other)


@pytest.mark.parametrize("memory", ["history", "filter"])
def test_torchscript_with_its_state_inside(tmp_path, memory):
    torch = pytest.importorskip("torch")

    class Remembering(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stacks = memory == "history"
            self.register_buffer("history", torch.zeros(1, 4, 27))
            self.layer = torch.nn.Linear(4 * 27, 6)

        def forward(self, obs):
            if self.stacks:
                self.history = torch.cat([self.history[:, 1:], obs.unsqueeze(1)], dim=1)
            else:
                self.history = 0.5 * self.history + obs.unsqueeze(1)
            return torch.tanh(0.5 * self.layer(self.history.flatten(1)))

    def record(*arguments, **options):
        module = torch.jit.load(tmp_path / "policy.pt")
        return stack.record(
            *arguments, **options, model=lambda obs: module(torch.tensor(obs)[None])[0].detach().numpy()
        )

    torch.manual_seed(0)
    torch.jit.script(Remembering()).save(tmp_path / "policy.pt")
    stack = Stack()
    assert stack.export(tmp_path, record(WALK), source=tmp_path / "policy.pt").checked_against_run
    assert largest_target_error(tmp_path / "bundle", record(FRESH, seed=9, from_rest=False)) < 1e-4
