"""How many threads inference gets."""

import os
import statistics
from pathlib import Path

# Below this a model runs in well under a millisecond, and waking a second thread costs more than it saves.
_BYTES_PER_THREAD = 16 << 20
_MOST_THREADS = 8


def usable_cpus() -> int:
    """The CPUs that this process really has. onnxruntime's own count ignores affinity and containers."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpus, cgroup_quota())))


def cgroup_quota(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> float:
    """The tightest CPU quota of this process's control groups and their parents, in CPUs."""
    quota = float("inf")
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for folder in (root / controllers / part for part in (relative, *relative.parents)):
            version_1 = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
            fields = (_read(folder / "cpu.max") or version_1).split()
            if len(fields) == 2 and fields[0].isdigit():
                quota = min(quota, int(fields[0]) / int(fields[1]))
    return quota


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def default_threads(model_bytes: int) -> int:
    return min(1 + model_bytes // _BYTES_PER_THREAD, usable_cpus(), _MOST_THREADS)


def candidate_threads() -> list[int]:
    most = min(usable_cpus(), _MOST_THREADS)
    return sorted({count for count in (1, 2, 4, most) if count <= most})


def fastest(timings: dict[int, list[float]]) -> int:
    """The fewest threads within a tenth of the best median: a spare core is worth more than that."""
    medians = {count: statistics.median(durations) for count, durations in timings.items()}
    return min(count for count, median in medians.items() if median <= 1.1 * min(medians.values()))
