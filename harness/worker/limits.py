"""Limits on the output, processes and memory of an entry and all its child processes together.

Memory is polled rather than capped, because CUDA reserves far more address space than it touches.
"""

from collections.abc import Callable
from contextlib import suppress

import psutil

# Far more than any build prints.
_OUTPUT_LIMIT_BYTES = 64 << 20
# ninja runs a compiler for each core, and nvcc is a few processes deep.
_PROCESS_LIMIT = 512
# Whatever a task allows, the judge must survive.
_SHARE_OF_MACHINE = 0.8


def output_excess(total_bytes: int) -> str | None:
    """Say that the output limit has been exceeded, or return None."""
    if total_bytes > _OUTPUT_LIMIT_BYTES:
        return f"printed more than the limit of {_OUTPUT_LIMIT_BYTES >> 20} MB"
    return None


def resource_excess(memory_gb: float, container_bytes: int | None) -> str | None:
    """Say which limit the caller's descendants have exceeded, or return None."""
    processes = psutil.Process().children(recursive=True)
    if len(processes) > _PROCESS_LIMIT:
        return f"started more than the limit of {_PROCESS_LIMIT} processes"
    limit_gb = min(memory_gb, _SHARE_OF_MACHINE * (container_bytes or psutil.virtual_memory().total) / 1e9)
    # RSS counts shared pages once for each process. PSS does not, but is too slow to read all the time.
    for measure in (lambda p: p.memory_info().rss, lambda p: p.memory_full_info().pss):
        if _total(processes, measure) <= limit_gb * 1e9:
            return None
    whose = ", which is what this container leaves it" if container_bytes and limit_gb < memory_gb else ""
    return f"used more than the limit of {limit_gb:.3g} GB of memory{whose}"


def _total(processes: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            try:
                total += measure(process)
            except psutil.AccessDenied:  # a process can hide its PSS, but not its RSS
                total += process.memory_info().rss
    return total
