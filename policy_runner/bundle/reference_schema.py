"""The `reference` section of `policy.yaml`."""

from policy_runner.core.typed import Record


class Reference(Record, frozen=True):
    """The motion that a tracking policy follows."""
