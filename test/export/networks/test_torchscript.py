"""State inside a TorchScript module becomes inputs and outputs, or the module is refused."""

import copy

import numpy as np
import pytest
import torch
from support import script_modules as modules
from support.live_policies import play
from support.networks import assert_close, convert, refusal, run_episode, session, stack_by_term
from support.script_modules import SIZE

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


def saved(module, folder):
    path = folder / "module.pt"
    (module if isinstance(module, torch.jit.ScriptModule) else torch.jit.script(module)).save(str(path))
    return path


def assert_acts_like(module, model, folder):
    frames, expected = play(module.eval(), SIZE)
    stacked = model.stacked_input
    rows = stack_by_term(frames, stacked.length, stacked.term_widths) if stacked else frames
    assert_close(run_episode(folder / "policy.onnx", rows)["actions"], expected)


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        (modules.Stateless, {"obs": [1, SIZE]}),
        (modules.Unbatched, {"obs": [1, SIZE]}),
        (modules.Lstm, {"obs": [1, SIZE], "h_in": [2, 1, 6], "c_in": [2, 1, 6]}),
        (modules.LazyGru, {"obs": [1, SIZE], "h_in": [1, 1, 2]}),
        (modules.Cells, {"obs": [1, SIZE], "h_in": [1, 4], "c_in": [1, 4], "h2_in": [1, 2]}),
        (modules.History, {"obs": [1, 4 * SIZE]}),
        (modules.HistoryInPlace, {"obs": [1, 4 * SIZE]}),
        (modules.NewestFirst, {"obs": [1, SIZE], "past_in": [1, 4, SIZE]}),
        (modules.ClipsItsHistory, {"obs": [1, SIZE], "past_in": [1, 4, SIZE]}),
        (modules.ReadsBeforeItShifts, {"obs": [1, SIZE], "history_in": [1, 4, SIZE]}),
        (modules.Smoothed, {"obs": [1, SIZE], "level_in": [2], "ticks_in": []}),
    ],
)
def test_state_inside_becomes_explicit_without_a_reset_method(kind, inputs, tmp_path):
    module = kind()
    model = convert(saved(module, tmp_path), tmp_path, opset=11, torchscript=True)
    assert {tensor.name: tensor.shape for tensor in session(tmp_path / "policy.onnx").get_inputs()} == inputs
    assert_acts_like(modules.Batched(module) if kind is modules.Unbatched else module, model, tmp_path)


@pytest.mark.parametrize("kind", [modules.Stateless, modules.Lstm, modules.History, modules.HistoryInPlace])
def test_a_module_for_one_row_gets_a_dynamic_batch(kind, tmp_path):
    module = kind()
    model = convert(saved(module, tmp_path), tmp_path, dynamic_batch=True)
    assert session(tmp_path / "policy.onnx").get_inputs()[0].shape[0] == "batch"
    assert_acts_like(module, model, tmp_path)


def test_state_without_a_batch_axis_refuses_a_dynamic_batch(tmp_path):
    assert "--dynamic-batch" in refusal(saved(modules.Smoothed(), tmp_path), tmp_path, dynamic_batch=True)


@pytest.mark.parametrize("kind", [modules.Lstm, modules.LazyGru, modules.History])
def test_state_saved_in_the_middle_of_a_run_starts_at_zero_with_a_note(kind, tmp_path):
    module = kind()
    used = copy.deepcopy(module)
    play(used, SIZE)
    model = convert(saved(used, tmp_path), tmp_path)
    assert "middle of a run" in model.notes[0]
    assert_acts_like(module, model, tmp_path)


def test_a_reset_method_decides_the_start_even_if_it_is_not_zero(tmp_path):
    module = modules.LearntStart().requires_grad_(False)
    play(module, SIZE)
    model = convert(saved(module, tmp_path), tmp_path)
    module.reset_memory()
    assert not model.notes
    assert_acts_like(module, model, tmp_path)


def test_unknown_state_that_was_saved_dirty_is_not_zeroed_on_a_guess(tmp_path):
    module = modules.Smoothed()
    play(module, SIZE)
    assert "no reset method" in refusal(saved(module, tmp_path), tmp_path)


@pytest.mark.parametrize("kind", [modules.Stateless, modules.Lstm])
def test_a_traced_module_converts(kind, tmp_path):
    module = kind().eval().requires_grad_(False)
    traced = torch.jit.trace(copy.deepcopy(module), torch.ones(1, SIZE), check_trace=False)
    assert_acts_like(module, convert(saved(traced, tmp_path), tmp_path), tmp_path)


def test_a_trace_that_lost_its_memory_is_pointed_out(tmp_path):
    traced = torch.jit.trace(modules.Cells().requires_grad_(False), torch.ones(1, SIZE), check_trace=False)
    assert "memory was lost" in convert(saved(traced, tmp_path), tmp_path).notes[0]


@pytest.mark.parametrize("kind", [modules.Stateless, modules.History])
def test_a_frozen_module_converts(kind, tmp_path):
    module = kind().eval()
    frozen = torch.jit.freeze(torch.jit.script(copy.deepcopy(module)))
    assert_acts_like(module, convert(saved(frozen, tmp_path), tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (modules.Flagged, "flag in 'started'"),
        (modules.Branching, "branches on a tensor's value"),
        (modules.Sampling, "random numbers"),
        (modules.Growing, "size of 'level'"),
        (modules.Endless, "limit"),
        (modules.NamesCuda, "CUDA"),
        (modules.RunsOnLoad, "__setstate__"),
        (modules.TwoInputs, "takes (x, y)"),
    ],
)
def test_what_one_graph_cannot_hold_is_refused(kind, cause, tmp_path):
    assert cause in refusal(saved(kind(), tmp_path), tmp_path)


def test_what_a_module_prints_stays_out_of_our_output(tmp_path, capfd):
    convert(saved(modules.Printing(), tmp_path), tmp_path)
    assert capfd.readouterr().out == ""


def test_code_that_touches_files_is_never_run(tmp_path):
    assert "aten::save" in refusal(saved(modules.Saving(tmp_path / "ran"), tmp_path), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["g1_lstm", "go2_cts", "go2_himloco", "go2w_robot_lab", "h1_isaaclab"])
def test_public_policies_act_like_their_archive(name, corpus, tmp_path):
    (file,) = (corpus / "policies" / name).glob("*.pt")
    model = convert(file, tmp_path)
    size = 45 if model.stacked_input else model.selftest.inputs["obs"].shape[1]
    frames, expected = play(torch.jit.load(file), size)
    got = run_episode(tmp_path / "policy.onnx", stack_by_term(frames, 5) if name == "go2_cts" else frames)
    np.testing.assert_allclose(got["actions"], expected, rtol=1e-4, atol=1e-4)


def _columns(out, y, index):
    out[:, index] = y


def _listed_columns(out, y, index):
    out[:, [0, 2]] = y


def _last_axis(out, y, index):
    out[..., index] = y


def _added(out, y, index):
    out[:, index] += y


def _masked(out, y, index):
    out[:, torch.tensor([True, False, True])] = y


def _one_row(out, y, index):
    out[0, index] = y[0]


def _strided(out, y, index):
    out[:, ::2] = y


def _one_by_one(out, y, index):
    out[:, 0], out[:, 2] = y[:, 0], y[:, 1]


def _overwritten(out, y, index):
    out[:] = y.sum()
    out[:, index] = y
    out[:, index[:1] + 1] = 0.0


WRITES = [
    *(_columns, _listed_columns, _last_axis, _added, _masked, _one_row, _strided, _one_by_one, _overwritten),
    lambda out, y, index: out.index_copy_(1, index, y),
    lambda out, y, index: out.index_add_(1, index, y),
    lambda out, y, index: out.scatter_(1, index[None], y),
    lambda out, y, index: out.scatter_add_(1, index[None], y),
]
ZEROS = [
    lambda obs: torch.zeros(obs.shape[0], 3),
    lambda obs: torch.zeros(1, 3),
    lambda obs: obs.new_zeros((obs.size(0), 3)),
]


class Widens(torch.nn.Module):
    """Two outputs into columns 0 and 2 of three, as wrappers for a robot with more joints do."""

    def __init__(self, zeros, write):
        super().__init__()
        self.zeros, self.write, self.layer = zeros, write, torch.nn.Linear(2, 2, bias=False)
        self.layer.weight.data = 2 * torch.eye(2)
        self.register_buffer("index", torch.tensor([0, 2]))

    def forward(self, obs):
        out = self.zeros(obs)
        self.write(out, self.layer(obs), self.index)
        return out


@pytest.mark.parametrize(
    ("zeros", "write"), [(ZEROS[0], write) for write in WRITES] + [(zeros, _columns) for zeros in ZEROS[1:]]
)
def test_a_traced_module_may_write_into_a_tensor_of_its_own(zeros, write, tmp_path):
    convert(saved(torch.jit.trace(Widens(zeros, write), torch.ones(1, 2)), tmp_path), tmp_path)
    (actions,) = session(tmp_path / "policy.onnx").run(None, {"obs": np.float32([[1, 2]])})
    assert actions.tolist() == [[2, 0, 4]]


class Rewrites(torch.nn.Module):
    """Writes by index into its observation, its state and its action."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(SIZE, 4)
        self.register_buffer("index", torch.tensor([3, -4]))
        self.register_buffer("memory", torch.zeros(1, 2, 4))

    def forward(self, obs):
        obs = obs.clone()
        obs[:, self.index] = 0.0
        obs[obs > 1.0] = 1.0
        action = self.layer(obs) + self.memory.sum(dim=1)
        self.memory[:, :, self.index] = 0.3 * action[:, :2]
        action[:, action.argmax(dim=1)] = -1.0
        return action


def test_a_scripted_module_may_write_by_index_anywhere(tmp_path):
    module = Rewrites()
    assert_acts_like(module, convert(saved(module, tmp_path), tmp_path), tmp_path)
