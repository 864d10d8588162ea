"""One model of a bundle, with the observers that fill its inputs."""

from policy_runner.bundle.folder import Bundle
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Snapshot
from policy_runner.policy.inference.binding import Selector
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.observation.observer import Observer
from policy_runner.policy.observation.reference_player import ReferencePlayer
from policy_runner.policy.observation.signals import Signals


class WidthError(InputError):
    """The terms do not fill the model's input."""


class PolicyModel:
    """An entry of a bundle's `models`: its OnnxModel, and an Observer for each input that is observed."""

    def __init__(
        self,
        bundle: Bundle,
        index: int,
        signals: Signals,
        reference: ReferencePlayer | None,
        runtime: Runtime,
    ) -> None:
        spec, key = bundle.contract.models[index], f"models.{index}.inputs"
        self.file = spec.file
        self.observers = {
            name: Observer(bundle, terms, f"{key}.{name}", signals, reference)
            for name, terms in spec.inputs.items()
        }
        widths = {name: observer.history.size for name, observer in self.observers.items()}
        self.onnx = OnnxModel(bundle.folder / spec.file, runtime, widths, spec.state)
        for name, observer in self.observers.items():
            if name not in self.onnx.observed:
                raise bundle.error(key, f"{spec.file} takes no '{name}'. {suggest(name, self.onnx.observed)}")
            if widths[name] != self.onnx.inputs[name].size:
                raise WidthError(
                    f"{bundle.origin}: {key}.{name}: "
                    f"the terms give {widths[name]} values, but {spec.file} takes {self.onnx.inputs[name].size}: "
                    f"{observer.describe_widths()}. Compare the terms and their history with training.",
                )
        for name in self.onnx.observed:
            if name not in self.observers:
                raise bundle.error(
                    key,
                    f"the input '{name}' of {spec.file} has no source. Give it terms, or pair it under `state`.",
                )
        self._buffers = [
            (observer, self.onnx.inputs[name].reshape(-1)) for name, observer in self.observers.items()
        ]
        if index + 1 < len(bundle.contract.models):  # the last model's names must not hide earlier ones
            signals.model_outputs.update(self.onnx.outputs)
            signals.outputs_by_model[spec.file] = self.onnx.outputs
        self.quantised = spec.quantised
        for name in spec.quantised.keys() - self.onnx.outputs.keys():
            raise bundle.error(
                f"models.{index}.quantised",
                f"{spec.file} has no output '{name}'. {suggest(name, self.onnx.outputs)}",
            )
        selectors = (
            Selector(name, observer.slot_of(index), term.branch_values)
            for name, observer in self.observers.items()
            for index, term in enumerate(observer.terms)
            if len(term.branch_values) > 1
        )
        if selector := next(selectors, None):
            self.onnx.split(selector)

    def observe(self) -> None:
        """Advance the histories, and leave this tick's observation in the model's inputs."""
        for observer, buffer in self._buffers:
            observer.observe()
            observer.history.read_into(buffer)

    def reset(self) -> None:
        self.onnx.reset()
        for observer in self.observers.values():
            observer.reset()

    def save_state(self) -> Snapshot:
        observers = {name: observer.save_state() for name, observer in self.observers.items()}
        return {"model": self.onnx.save_state(), "observers": observers}

    def restore_state(self, state: Snapshot) -> None:
        self.onnx.restore_state(state["model"])
        for name, observer in self.observers.items():
            observer.restore_state(state["observers"][name])
