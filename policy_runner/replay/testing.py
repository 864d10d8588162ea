"""Replay as an assertion, for users' own tests."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag


def assert_replays(
    bundle: str | Path,
    bag: str | Path,
    *,
    against: str | Path | None = None,
    tolerance: float = 1e-4,
    policies: Sequence[str | Path] = (),
    topics: Mapping[str, str] | None = None,
    robot: str = "",
    output_joints: Sequence[str] = (),
    start: float = 0.0,
    end: float | None = None,
    base_velocity: str = "odom",
) -> None:
    """`policy-runner replay --check` for a test: the keywords are its options, and a difference fails."""
    __tracebackhide__ = True
    request = ReplayRequest(
        bundles=[Path(path) for path in (bundle, *policies)],
        check=True,
        against=None if against is None else Path(against),
        tolerance=tolerance,
        topics=topics or {},
        robot=robot,
        output_joints=output_joints,
        start=start,
        end=end,
        base_velocity=base_velocity,
    )
    result = replay_bag(request, Path(bag))
    if not result.passed:
        raise AssertionError("\n".join([f"{bag}: {result.verdict}", *result.findings(), *result.warnings]))
