"""SONIC's two models for rollouts, where the caller builds the observations."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from policy_runner.core.errors import InputError
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.inference.threads import default_threads
from policy_runner.sonic.blocks import TOKEN
from policy_runner.sonic.config import SonicConfig, check_width, read_config, slices
from policy_runner.sonic.files import (
    CONFIG,
    DECODER,
    ENCODER,
    batch_name,
    constants,
    mixed_files,
    refuse_single_file,
)
from policy_runner.sonic.network import SonicModel
from policy_runner.sonic.probe import mode_slot, prove_layout

log = logging.getLogger(__name__)

_V1_1_WIDTHS = (1751, 64, 994, 29)
_V1_1_MODES = (0, 1, 2)
_CUDA_CHOICES = {
    **dict.fromkeys(("", "0", "false", "no", "off"), "cpu"),
    **dict.fromkeys(("1", "true", "yes", "on"), "cuda"),
    "auto": "auto",
}


class SonicAgent:
    """A SONIC release's encoder and decoder, for callers that build the observations. Not thread-safe.

    Each call takes one row (D,) or a batch (N, D), and returns float32 of the same rank.
    `batched` None uses `model_*_batch.onnx` where both exist, True requires them, and False goes row by row.
    SONIC_ORT_THREADS sets the thread count. SONIC_ORT_CUDA=1 requires CUDA, and =auto takes it where it starts.
    `encoder_layout` gives each block's slots as the graph reads them; it is empty where they are not known.
    """

    def __init__(self, release_dir: str | Path, batched: bool | None = None) -> None:
        folder = Path(release_dir).expanduser()
        refuse_single_file(folder)
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the one that holds {ENCODER} and {DECODER}.")
        batch_files = [folder / batch_name(file) for file in (ENCODER, DECODER)]
        missing = [path.name for path in batch_files if not path.exists()]
        if batched and missing:
            raise InputError(
                f"{folder}: batched=True needs {' and '.join(missing)}. "
                f"Make them: policy-export {folder} --dynamic-batch"
            )
        self.batched = not missing if batched is None else batched
        files = [
            batch if self.batched and not (folder / file).exists() else folder / file
            for file, batch in zip((ENCODER, DECODER), batch_files, strict=True)
        ]
        runtime = _runtime(sum(path.stat().st_size for path in files if path.exists()))
        self._encoder, self._decoder, self.encoder_layout, self._token = open_pair(folder, files, runtime)
        for network, path in zip((self._encoder, self._decoder), batch_files, strict=True):
            network.check_provider()
            if self.batched:
                network.use_batch_file(path, runtime)

    @property
    def provider(self) -> str:
        """The execution provider that the sessions really got."""
        return self._decoder.model.provider

    def encode(self, encoder_obs: ArrayLike) -> NDArray[np.float32]:
        """The token."""
        return _run(encoder_obs, self._encoder, "encoder_obs")

    def decode(self, decoder_obs: ArrayLike) -> NDArray[np.float32]:
        """The raw action in the policy's joint order, from an observation that holds its token."""
        return _run(decoder_obs, self._decoder, "decoder_obs")

    def act(
        self, encoder_obs: ArrayLike, decoder_obs: ArrayLike
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """(action, token). The new token replaces the one in a copy of `decoder_obs`."""
        token, obs = self.encode(encoder_obs), _shaped(decoder_obs, self._decoder, "decoder_obs")
        if token.shape[:-1] != obs.shape[:-1]:
            raise InputError(
                f"encoder_obs has shape {np.shape(encoder_obs)} and decoder_obs {obs.shape}. Give both the same rows."
            )
        obs[..., self._token] = token
        return self.decode(obs), token


def open_pair(
    folder: Path, files: list[Path], runtime: Runtime
) -> tuple[SonicModel, SonicModel, dict[str, slice], slice]:
    """The encoder, the decoder, the encoder's layout and the token's slots in the decoder's input."""
    config = read_config(folder / CONFIG) if (folder / CONFIG).exists() else None
    encoder, decoder = SonicModel(files[0], runtime, constants()["token_step"]), SonicModel(files[1], runtime)
    for warning in mixed_files(folder, config is not None and config.full_attitude):
        log.warning("%s", warning)
    if config is None:
        widths = (encoder.ports.width, encoder.output_size, decoder.ports.width, decoder.output_size)
        if widths != _V1_1_WIDTHS:
            raise InputError(
                "{}: no such file, and the models' widths ({} > {}, {} > {}) are not v1.1's (1751 > 64, 994 > 29). "
                "Download it from the same release.".format(folder / CONFIG, *widths)
            )
        encoder.set_modes(0, _V1_1_MODES)
        return encoder, decoder, {}, slice(0, encoder.output_size)
    check_width(config, config.encoder, files[0], encoder.ports.width)
    check_width(config, config.decoder, files[1], decoder.ports.width)
    if encoder.output_size != config.token_size:
        raise InputError(
            f"{config.path}: encoder.dimension is {config.token_size}, but {files[0].name} gives "
            f"{encoder.output_size} values. Use the config that came with these models."
        )
    layout = _proven_layout(encoder, config)
    if (slot := mode_slot(config)) is not None:
        listed = [mode.mode_id for mode in config.modes]
        # A config that lists no choice may still come with a graph that has one.
        encoder.set_modes(slot, listed if len(listed) > 1 else sorted({*listed, *_V1_1_MODES}))
    return encoder, decoder, layout, slices(config.decoder)[TOKEN]


def _proven_layout(encoder: SonicModel, config: SonicConfig) -> dict[str, slice]:
    """The caller fills the input, so a config that does not fit is no reason to refuse the models."""
    try:
        config, warnings = prove_layout(encoder.model, config)
    except InputError as error:
        log.warning("%s", error)
        return {}
    for warning in warnings:
        log.warning("%s Fill encoder_obs by `encoder_layout`.", warning)
    return slices(config.encoder)


def _runtime(model_bytes: int) -> Runtime:
    threads = os.environ.get("SONIC_ORT_THREADS", "").strip() or "0"
    if not threads.isdecimal() or int(threads) > 1024:
        raise InputError(
            f"SONIC_ORT_THREADS: '{threads}' is not a count. Give 1 to 1024, or 0 for the default."
        )
    cuda = os.environ.get("SONIC_ORT_CUDA", "").strip().lower()
    if cuda not in _CUDA_CHOICES:
        raise InputError(f"SONIC_ORT_CUDA: '{cuda}' is not one of the choices. Give 0, 1 or auto.")
    return Runtime(int(threads) or default_threads(model_bytes), _CUDA_CHOICES[cuda])


def _shaped(value: ArrayLike, network: SonicModel, name: str) -> NDArray[Any]:
    """A float32 copy."""
    width = network.ports.width
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(np.float32, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers of shape ({width},) or (N, {width}).") from None
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise InputError(f"{name} must have shape ({width},) or (N, {width}), but has {array.shape}.")
    return array


def _run(value: ArrayLike, network: SonicModel, name: str) -> NDArray[np.float32]:
    array = _shaped(value, network, name)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"{name}{place} is {array[tuple(place)]}. Check its source; unused blocks are zeros."
        )
    return network(array) if array.ndim == 2 else network(array[None])[0]
