"""Finds the kernels of each call in a trace of torch's profiler. This module imports no torch."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.task import Shape

CALL_MARK = "custom_kernel"
CALLS = 10  # at each shape
# Nsight Compute replays each for about three seconds.
MOST_NCU_KERNELS = 12

_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_HARNESS_PREFIX = "kernelrank_"
_Event = dict[str, Any]


@dataclass(frozen=True)
class TracedKernel:
    """One kernel's share of a call. On the CPU it is an operator of torch."""

    name: str
    launches: int  # in one call
    time_us: float  # of those together
    grid: list[int]
    block: list[int]
    registers: int | None
    shared_bytes: int | None


@dataclass(frozen=True)
class ShapeProfile:
    """The kernels of one call at one shape."""

    shape: Shape
    kernels: list[TracedKernel]  # in the order of their first launch


def read_trace(content: bytes, shapes: Sequence[Shape], on_gpu: bool) -> tuple[list[ShapeProfile], bytes]:
    """Find each shape's kernels, and strip ours from the trace. Raises ValueError if a call is missing."""
    try:
        trace = json.loads(content)
        events = [event for event in trace["traceEvents"] if event.get("ph") == "X"]
        events.sort(key=lambda event: (event["ts"], -event["dur"]))
        calls = _gpu_calls(events) if on_gpu else _cpu_calls(events)
        if len(calls) != CALLS * len(shapes):
            raise ValueError(f"it holds {len(calls)} calls of {CALLS * len(shapes)}")
        profiles = []
        for index, shape in enumerate(shapes):
            calls_at_shape = calls[index * CALLS : (index + 1) * CALLS]
            profiles.append(ShapeProfile(shape, _kernels(calls_at_shape)))
        trace["traceEvents"] = [
            e for e in trace["traceEvents"] if not str(e.get("name")).startswith(_HARNESS_PREFIX)
        ]
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise ValueError("it is not as torch writes one") from None
    trace.pop("traceName", None)  # a path in the build cache
    return profiles, json.dumps(trace).encode()


def _gpu_calls(events: Sequence[_Event]) -> list[list[_Event]]:
    """Group events by call. Each follows one of the stopwatch's delay kernels, and ends before the next."""
    calls: list[list[_Event]] = []
    for event in events:
        if event.get("cat") not in _ON_THE_GPU:
            continue
        if event["name"] == f"{_HARNESS_PREFIX}delay":
            calls.append([])
        elif calls and not event["name"].startswith(_HARNESS_PREFIX):
            calls[-1].append(event)
    return calls


def _cpu_calls(events: Sequence[_Event]) -> list[list[_Event]]:
    """The outermost operators within each call's mark."""
    calls: list[list[_Event]] = []
    call_until = -math.inf
    busy_until = -math.inf
    for event in events:
        if event.get("cat") == "user_annotation" and event["name"].startswith(CALL_MARK):
            calls.append([])
            call_until = event["ts"] + event["dur"]
        elif event.get("cat") == "cpu_op" and busy_until <= event["ts"] < call_until:
            calls[-1].append(event)
            busy_until = event["ts"] + event["dur"]
    return calls


def _kernels(calls: Sequence[Sequence[_Event]]) -> list[TracedKernel]:
    kinds: dict[str, list[list[_Event]]] = {}
    for number, call in enumerate(calls):
        for event in call:
            kind = str([event["name"], *map(event.get("args", {}).get, ("grid", "block"))])
            kinds.setdefault(kind, [[] for _ in calls])[number].append(event)
    return [_kernel(by_call) for by_call in kinds.values() if statistics.median_high(map(len, by_call))]


def _kernel(by_call: Sequence[Sequence[_Event]]) -> TracedKernel:
    event = next(launches[0] for launches in by_call if launches)
    details = event.get("args", {})
    registers = int(details["registers per thread"]) if "registers per thread" in details else None
    shared_bytes = int(details["shared memory"]) if "shared memory" in details else None
    return TracedKernel(
        name=str(event["name"]),
        launches=statistics.median_high(map(len, by_call)),
        time_us=round(statistics.median(sum(float(e["dur"]) for e in launches) for launches in by_call), 3),
        grid=[*map(int, details.get("grid", ()))],
        block=[*map(int, details.get("block", ()))],
        registers=registers,
        shared_bytes=shared_bytes,
    )
