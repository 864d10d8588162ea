"""Wrong files get one line, and nothing in a file is ever run."""

import base64
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from support.networks import assert_matches_framework, checkpoint, convert, refusal

RSL_RL = checkpoint("rsl_rl1_mlp") / "model_6.pt"
RLLIB = checkpoint("rllib_old_lstm_box") / "checkpoint/policies/default_policy/policy_state.pkl"


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_with_code_in_it_exports_without_running_it(zipped, tmp_path):
    data = torch.load(RSL_RL) | {
        "infos": [MakesFolder(tmp_path / "ran"), np.array([{}]), np.ones(0), np.float32(1)]
    }
    torch.save(data, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    convert(tmp_path / "model.pt", tmp_path, activation="elu")
    assert_matches_framework("rsl_rl1_mlp", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_that_is_only_code_is_refused_and_not_run(protocol, tmp_path):
    (tmp_path / "policy.pkl").write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran"), protocol))
    assert "would run code" in refusal(tmp_path / "policy.pkl", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_pickles_in_and_beside_an_sb3_archive_are_not_run(tmp_path):
    code = pickle.dumps(MakesFolder(tmp_path / "ran"))
    original = zipfile.ZipFile(checkpoint("sb3_sac") / "model.zip")
    with original, zipfile.ZipFile(tmp_path / "model.zip", "w") as edited:
        data = json.loads(original.read("data"))
        for key in ("action_space", "policy_class"):
            data[key][":serialized:"] = base64.b64encode(code).decode()
        edited.writestr("data", json.dumps(data))
        edited.writestr("policy.pth", original.read("policy.pth"))
    convert(tmp_path / "model.zip", tmp_path)
    assert_matches_framework("sb3_sac", tmp_path)
    (tmp_path / "vecnormalize.pkl").write_bytes(code)
    assert "no VecNormalize statistics" in refusal(tmp_path / "model.zip", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_file_saved_from_cuda_loads(tmp_path, monkeypatch):
    data = torch.load(RSL_RL)
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save(data, tmp_path / "model.pt")
    assert b"cuda:0" in (tmp_path / "model.pt").read_bytes()
    convert(tmp_path / "model.pt", tmp_path, activation="elu")
    assert_matches_framework("rsl_rl1_mlp", tmp_path)


@pytest.mark.parametrize("file", [RSL_RL, RLLIB, checkpoint("sb3_sac") / "model.zip"], ids=lambda p: p.name)
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_truncated_file_says_so(file, share, tmp_path):
    data = file.read_bytes()
    (tmp_path / file.name).write_bytes(data[: int(len(data) * share)])
    assert f"{file.name}: truncated" in refusal(tmp_path / file.name, tmp_path, activation="elu")


def test_one_flipped_bit_in_a_weight_is_noticed(tmp_path):
    data = bytearray(RSL_RL.read_bytes())
    data[data.index(torch.load(RSL_RL)["model_state_dict"]["actor.0.weight"].numpy().tobytes())] ^= 1
    (tmp_path / "model.pt").write_bytes(data)
    assert "damaged" in refusal(tmp_path / "model.pt", tmp_path, activation="elu")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("<html>404</html>"), "not a checkpoint"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a checkpoint"),
        (lambda path: torch.save(torch.ones(3), path), "not a checkpoint"),
        (lambda path: torch.save({"conv.weight": torch.ones(3), 4: 5}, path), "conv.weight"),
        (lambda path: torch.save(torch.nn.Linear(2, 2), path), "state_dict()"),
        (lambda path: torch.save({"model_state_dict": {}}, path), "missing"),
        (lambda path: torch.save({"policy_spec": 1}, path), "do not fit"),
    ],
)
def test_a_foreign_file_gets_its_name_and_the_cause(write, cause, tmp_path):
    write(tmp_path / "policy.pt")
    message = refusal(tmp_path / "policy.pt", tmp_path, activation="elu")
    assert message.startswith(str(tmp_path / "policy.pt")) and cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"estimator.0.weight": torch.ones(3, 3)}, "estimator.0.weight"),
        ({"actor.1.weight": torch.ones(32)}, "actor.1"),
        ({"actor.2.bias": torch.full((16,), torch.nan)}, "NaN"),
        ({"actor.2.weight": torch.ones(16, 7)}, "do not fit"),
        ({"actor.4.weight": None, "actor.4.bias": None}, "4 actions"),
    ],
)
def test_every_actor_weight_is_sound_and_used(changes, cause, tmp_path):
    state = torch.load(RSL_RL)["model_state_dict"] | changes
    state = {key: value for key, value in state.items() if value is not None}
    torch.save({"model_state_dict": state}, tmp_path / "model.pt")
    assert cause in refusal(tmp_path / "model.pt", tmp_path, activation="elu")
