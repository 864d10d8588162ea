"""Converting test policies, and running the result as a robot would."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

from policy_runner.core.errors import InputError
from policy_runner.export.convert import convert_network
from policy_runner.export.converted import ModelOptions
from support.environment import ROOT, need_corpus

GO2_TERMS = (3, 3, 3, 12, 12, 12)


def checkpoint(name):
    """A run folder: ours where we keep a copy, or else the corpus's."""
    kept = ROOT / "test" / "export" / "networks" / "data" / name
    return kept if kept.is_dir() else need_corpus() / "checkpoints" / name


def editable(name, folder):
    return Path(shutil.copytree(checkpoint(name), folder / name, copy_function=shutil.copyfile))


def edit_yaml(path, key, value):
    data = table = yaml.safe_load(path.read_text())
    *parents, last = key.split(".")
    for part in parents:
        table = table[int(part) if part.isdigit() else part]
    table[last] = value
    path.write_text(yaml.safe_dump(data))


def convert(source, folder, configs=(), **options):
    return convert_network(source, configs, ModelOptions(**options), folder)


def refusal(source, folder, configs=(), **options):
    """The one-line error of a conversion that must fail and write nothing."""
    output = folder / "refused"
    output.mkdir(exist_ok=True)
    with pytest.raises(InputError) as caught:
        convert(source, output, configs, **options)
    assert not list(output.iterdir())
    assert "\n" not in str(caught.value)
    return str(caught.value)


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def run_episode(path, rows):
    """Outputs [T, ...] by name, with state fed back from zero."""
    model = session(path)
    obs, *states = model.get_inputs()
    feed = {s.name: np.zeros([n if isinstance(n, int) else 1 for n in s.shape], np.float32) for s in states}
    names, steps = [output.name for output in model.get_outputs()], []
    for row in np.asarray(rows, np.float32):
        steps.append(dict(zip(names, model.run(None, {obs.name: row[None], **feed}), strict=True)))
        feed = {name: steps[-1][name.removesuffix("_in") + "_out"] for name in feed}
    return {name: np.array([np.atleast_1d(step[name])[0] for step in steps]) for name in names}


def stack_by_term(frames, length, widths=GO2_TERMS):
    """As a deployment does: one queue a term, oldest first, zeros at the start."""
    queues, rows = [[np.zeros(width)] * length for width in widths], []
    for frame in np.asarray(frames):
        terms = np.split(frame, np.cumsum(widths)[:-1])
        queues = [[*queue[1:], term] for queue, term in zip(queues, terms, strict=True)]
        rows.append(np.concatenate([value for queue in queues for value in queue]))
    return np.array(rows, np.float32)


def random_frames(size, steps=12):
    return np.random.default_rng(7).standard_normal((steps, size)).astype(np.float32)


def assert_close(got, expected):
    np.testing.assert_allclose(np.reshape(got, np.shape(expected)), expected, rtol=1e-5, atol=1e-5)


def assert_matches_framework(name, folder):
    """`folder/policy.onnx` gives the actions, latents and gate weights that the framework gave."""
    expected = np.load(checkpoint(name) / "expected.npz")
    is_cts = name.startswith("go2") and "cts" in name
    got = run_episode(
        folder / "policy.onnx", stack_by_term(expected["obs"], 5) if is_cts else expected["obs"]
    )
    for key in {"actions", "latent", "weights", "student_weights", "actor_weights"} & set(expected.files):
        assert_close(got[key], expected[key])
