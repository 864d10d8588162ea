"""Choosing a provider, and refusing one that does not start. Only the last test needs a GPU."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import sonic
from support.bundles import random_states, save_network, write_walker
from support.environment import ROOT

from policy_runner import Policy
from policy_runner.core.errors import CheckError, InputError, InstallError
from policy_runner.policy.inference import providers
from policy_runner.policy.inference.binding import agree, bind_device
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, open_session
from policy_runner.policy.inference.selfcheck import check_against_cpu, deviation

GPU_WHEEL = ROOT / ".venv-gpu"
HAS_GPU = Path("/dev/nvidiactl").exists() or Path("/dev/nvhost-gpu").exists()
CPU = "CPUExecutionProvider"

TRY_EACH = """
import json, sys, onnxruntime
from policy_runner import Policy, PolicyRunnerError
from policy_runner.policy.inference import cuda_libraries

def load(provider, fallback=False):
    try:
        return Policy.load(sys.argv[1], provider=provider, provider_fallback=fallback).provider
    except PolicyRunnerError as error:
        return f"{error.exit_code} {error}"

results = {"built": onnxruntime.get_available_providers(), "fallback": load("tensorrt", True)}
results |= {provider: load(provider) for provider in ("cpu", "auto", "cuda", "tensorrt")}
cuda_libraries.preload = lambda library: []  # leaves the failure to onnxruntime itself
print(json.dumps(results | {"unchecked": load("cuda")}))
"""


def python(code, *arguments, path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(path), str(ROOT)])}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True)


@pytest.fixture
def bundle(tmp_path):
    return write_walker(tmp_path / "walker")


def test_the_default_is_the_cpu_and_a_misspelt_provider_is_refused(bundle):
    assert Policy.load(bundle).provider == CPU
    with pytest.raises(InputError, match="Did you mean 'cuda'"):
        Policy.load(bundle, provider="cudo")


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="a GPU build")
def test_a_cpu_build_refuses_cuda_unless_fallback_is_allowed(bundle, caplog):
    with pytest.raises(InstallError, match="install onnxruntime-gpu"):
        Policy.load(bundle, provider="cuda")
    assert Policy.load(bundle, provider="auto").provider == CPU
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    assert Policy.load(bundle, provider="cuda", provider_fallback=True).provider == CPU
    assert f"policy.onnx runs on {CPU}" in caplog.text


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
def test_the_gpu_wheel_on_a_machine_without_a_gpu_is_refused_and_says_what_is_missing(bundle):
    if not any(GPU_WHEEL.glob(f"onnxruntime/capi/*{sys.implementation.cache_tag}*.so")):
        pytest.skip(f"needs: {sys.executable} -m pip install --no-deps --target {GPU_WHEEL} onnxruntime-gpu")
    done = python(TRY_EACH, bundle, path=GPU_WHEEL)
    results = json.loads(done.stdout)  # and so nothing else is on standard output
    assert "CUDAExecutionProvider" in results["built"]
    assert [results[key] for key in ("cpu", "auto", "fallback")] == [CPU] * 3
    assert results["cuda"].startswith("3 provider: cuda does not start:") and "libcud" in results["cuda"]
    assert "libnvinfer" in results["tensorrt"]
    assert results["unchecked"].startswith("3 provider: cuda does not start:")
    assert f"runs on {CPU}" in done.stderr


PRELOAD = """
import ctypes, json, sys
from pathlib import Path
from policy_runner.policy.inference.cuda_libraries import preload

missing = preload(Path(sys.argv[1]))
value = missing or ctypes.CDLL(sys.argv[1]).provider()
mapped = {line.rpartition("/")[2] for line in Path("/proc/self/maps").read_text().splitlines() if "nvidia/" in line}
print(json.dumps([value, sorted(mapped), hasattr(ctypes.CDLL(None), "cutest")]))
"""


@pytest.mark.skipif(HAS_GPU or not shutil.which("cc"), reason="needs a C compiler, and no real CUDA")
def test_the_libraries_of_the_providers_own_cuda_are_found_in_pips_folders_and_stay_local(tmp_path):
    def build(path, source, *linked):
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [
            "cc",
            "-shared",
            "-fPIC",
            f"-Wl,-soname,{path.name}",
            "-o",
            path,
            "-xc",
            "-",
            "-xnone",
            *linked,
        ]
        subprocess.run(command, input=source, text=True, check=True, timeout=60)
        return path

    for version, runtime, random in ((12, "cuda_runtime", "curand"), (13, "cu13", "cu13")):
        libraries = [
            build(
                tmp_path / f"nvidia/{runtime}/lib/libcudart.so.{version}",
                f"int cutest() {{return {version};}}",
            ),
            build(tmp_path / f"nvidia/{random}/lib/libcurand.so.10", f"int other() {{return {version};}}"),
        ]
        build(tmp_path / f"nvidia/{runtime}/lib/libnvrtc.so.{version}", "")  # opened by name, never linked
        source = "int cutest(), other(); int provider() {return 100 * cutest() + other();}"
        build(tmp_path / f"provider{version}.so", source, *libraries)
    for version in (12, 13):
        done = python(PRELOAD, tmp_path / f"provider{version}.so", path=tmp_path)
        assert json.loads(done.stdout) == [
            101 * version,
            [f"libcudart.so.{version}", "libcurand.so.10", f"libnvrtc.so.{version}"],
            False,
        ]


def test_device_buffers_carry_each_input_in_and_each_output_out(bundle):
    model = OnnxModel(bundle / "policy.onnx", Runtime())
    on_device = bind_device(model.session, model.inputs, model.outputs, "cpu")
    assert agree(model.run, on_device, model.inputs, model.outputs)
    assert not agree(model.run, cache(on_device), model.inputs, model.outputs)  # as a stale recording would


def test_a_model_that_computes_something_else_fails_the_check_against_the_cpu(bundle, tmp_path):
    model = OnnxModel(bundle / "policy.onnx", Runtime())
    check_against_cpu(model)
    save_network(tmp_path / "other.onnx", 60, recurrent=True, seed=1)
    model.run = bind_device(
        open_session(tmp_path / "other.onnx", Runtime()), model.inputs, model.outputs, "cpu"
    )
    with pytest.raises(CheckError, match="disagrees with the CPU: 'actions' is off by"):
        check_against_cpu(model)


@pytest.mark.parametrize(
    ("flips", "steps", "passes"), [(7, 1, True), (8, 1, False), (1, 2, False), (1, 0.5, False)]
)
def test_a_token_may_flip_by_one_step_rarely(flips, steps, passes):
    expected, got = np.zeros((2, 12, 64))
    got.flat[:flips] = steps / 16
    assert (deviation(got, expected, 1 / 16).max() == 0) == passes


def test_tensorrt_engines_are_cached_by_the_weights(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def folder():
        (_, options), *_ = providers.provider_list("1.20.0", "tensorrt", bundle / "policy.onnx", graphs=False)
        return Path(options["trt_engine_cache_path"])

    first = folder()
    assert first.is_dir() and first.is_relative_to(tmp_path) and folder() == first
    write_walker(bundle, seed=1)
    assert folder() != first


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_gpu_gives_the_targets_that_the_cpu_gives(bundle, tmp_path, monkeypatch, provider):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if reason := providers.prepare(onnxruntime, provider):
        pytest.skip(reason)
    for folder, tolerance in ((bundle, 1e-4), (sonic.write_release(tmp_path / "sonic"), 0.02)):
        cpu, gpu = Policy.load(folder), Policy.load(folder, provider=provider)
        assert gpu.provider == providers.NAMES[provider]
        for state in random_states(30, len(cpu.joint_names)):
            np.testing.assert_allclose(gpu.step(state).position, cpu.step(state).position, atol=tolerance)


def test_a_gpu_build_that_cannot_turn_tf32_off_is_refused(bundle, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.17.3")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: list(providers.NAMES.values()))
    for provider in ("cuda", "tensorrt"):
        with pytest.raises(InstallError, match=r"1\.17\.3 cannot turn TF32 off.*1\.18 or later"):
            Policy.load(bundle, provider=provider)
    assert Policy.load(bundle, provider="auto").provider == CPU
