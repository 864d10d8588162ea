"""Several bags at once. One that cannot be read is a result like any other."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from policy_runner.core.errors import PolicyRunnerError
from policy_runner.replay.request import ReplayRequest, ReplayResult
from policy_runner.replay.run import Progress, replay_bag


def replay_bags(
    request: ReplayRequest, paths: Sequence[Path], jobs: int, progress: Callable[[float], None]
) -> list[ReplayResult]:
    """In the order of `paths`. `progress` takes the number of bags that are done."""
    if min(jobs, len(paths)) == 1:
        results: list[ReplayResult] = []
        for path in paths:
            results.append(_attempt(request, path, lambda share: progress(len(results) + share)))
            progress(len(results))
        return results
    # A forked child would inherit onnxruntime's locks without its threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(jobs, len(paths)), context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        futures = [pool.submit(_attempt, request, path) for path in paths]
        for done, _ in enumerate(as_completed(futures), 1):
            progress(done)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(request: ReplayRequest, path: Path, progress: Progress | None = None) -> ReplayResult:
    try:
        return replay_bag(request, path, progress)
    except PolicyRunnerError as error:
        return ReplayResult(path, str(error), error.exit_code)
