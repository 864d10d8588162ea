"""Several bags at once. One that cannot be read is a result like any other."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from policy_runner.core.errors import PolicyRunnerError
from policy_runner.core.signals import ENDING, Interruption, let_signals_in, signals_held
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
    others = set(multiprocessing.active_children())
    # Held, so that a signal to the whole process group finds no child half started.
    with signals_held():
        pool = ProcessPoolExecutor(min(jobs, len(paths)), context, _start_worker)
    try:
        with signals_held():
            futures = [pool.submit(_attempt_in_worker, request, path) for path in paths]
        for done, _ in enumerate(as_completed(futures), 1):
            progress(done)
        return [future.result() for future in futures]
    except BrokenProcessPool:
        raise PolicyRunnerError(
            "a process that was replaying a bag was killed, perhaps for lack of memory. Try --jobs 1."
        ) from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown()


def _start_worker() -> None:
    for number in ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    let_signals_in()


def _end_with_parent() -> None:
    """A command that is killed cannot end its workers, which would wait for the next bag for ever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _attempt_in_worker(request: ReplayRequest, path: Path) -> ReplayResult:
    """A signal ends the worker without a word, once it has removed its temporary files."""
    interruption = Interruption()
    try:
        return _attempt(request, path)
    finally:
        interruption.close(signal.SIG_DFL)
        if interruption.number:
            os._exit(128 + interruption.number)


def _attempt(request: ReplayRequest, path: Path, progress: Progress | None = None) -> ReplayResult:
    try:
        return replay_bag(request, path, progress)
    except PolicyRunnerError as error:
        return ReplayResult(path, str(error), error.exit_code)
