"""Recordings written in the test's own process, as the recorder's process writes them."""

from policy_runner.bags.bag_writer import BagWriter
from policy_runner.recorder.format import Step, describe
from policy_runner.recorder.step_writer import StepWriter


class RecordingWriter:
    """Make it before the first tick to be recorded, and `add` every tick from then on."""

    def __init__(self, folder, supervisor):
        self._state = supervisor.save_state()
        self._writer = StepWriter(BagWriter(folder), describe(supervisor))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._writer.bag.close()

    def add(self, frame, tick):
        self._writer.add(
            Step(frame, tick.command, tick.mode, tick.fault, tick.policy, tick.replies, self._state)
        )
        self._state = None
