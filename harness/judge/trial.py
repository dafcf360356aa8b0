"""An entry on trial: the calls that the judge makes of it at one shape, each on fresh values and checked."""

import math
import statistics
import time
from dataclasses import dataclass

from harness.competition.task import Shape, Task, Tolerance
from harness.device.base import Reading
from harness.judge import sampling
from harness.judge.arena import Arena
from harness.judge.cases import Case, Cases
from harness.judge.compare import mismatch
from harness.judge.process import Budget, WorkerProcess, forged
from harness.transport.channel import Message
from harness.transport.layout import Layout
from harness.transport.tree import flatten, tensor_paths
from harness.verdict import Failure, Verdict

# More than one, so that no entry can count on its pointers; few, since some capture a graph for each.
RING_SLOTS = 3
# The first pass over the ring is where graphs are captured; the second shows the steady host time.
_WARM_UP_PASSES = 2


@dataclass(frozen=True)
class Court:
    """What all of a run's shapes share."""

    task: Task
    cases: Cases
    arena: Arena
    worker: WorkerProcess
    build: Budget
    calls: Budget
    replay: bool


@dataclass(frozen=True)
class Samples:
    readings: list[Reading]
    undelayed_host_us: float  # a call's host time with no delay kernel for it to wait on


class ShapeTrial:
    def __init__(self, court: Court, shape: Shape, name: str) -> None:
        self._court = court
        self._shape = shape
        self._name = name
        self.call_count = 0

    def check(self) -> None:
        """Two calls on the same tensors, which shows an answer that was remembered."""
        court, case = self._court, self._next_case()
        layout = Layout.of(case.data, case.expected)
        self._output_names = tensor_paths(layout.result, "the result")
        court.arena.lay_out(layout, RING_SLOTS)
        block_bytes = {kind: len(block) for kind, block in court.arena.blocks.items()}
        descriptors = list(court.arena.descriptors.values())
        court.worker.ask("bind", court.calls, descriptors, layout=layout.to_json(), block_bytes=block_bytes)
        self._checked_call(case, 0, court.build)
        self._checked_call(self._next_case(), 0, court.calls)

    def check_full_range(self, tolerance: Tolerance) -> str | None:
        case = self._next_case(full_range=True)
        self._call(case, 0, self._court.calls, 0)
        return self._mismatch(case, 0, tolerance)

    def time(self) -> Samples:
        warm_up = [self._ring_call(0) for _ in range(RING_SLOTS * _WARM_UP_PASSES)]
        host_us = statistics.median(reading.host_us for reading in warm_up[-RING_SLOTS:])
        readings: list[Reading] = []
        started = time.monotonic()
        while not sampling.enough(
            [r.time_us for r in readings], time.monotonic() - started, self._court.replay
        ):
            readings.append(self._ring_call(sampling.delay_us(host_us)))
        return Samples(readings, host_us)

    def _next_case(self, full_range: bool = False) -> Case:
        self.call_count += 1
        return self._court.cases.make(self._shape, f"{self._name}/{self.call_count}", full_range)

    def _ring_call(self, delay_us: float) -> Reading:
        return self._checked_call(
            self._next_case(), self.call_count % RING_SLOTS, self._court.calls, delay_us
        )

    def _checked_call(self, case: Case, slot: int, budget: Budget, delay_us: float = 0) -> Reading:
        reading = self._call(case, slot, budget, delay_us)
        if problem := self._mismatch(case, slot, self._court.task.tolerance):
            raise Failure(Verdict.WRONG, problem)
        return reading

    def _call(self, case: Case, slot: int, budget: Budget, delay_us: float) -> Reading:
        self._court.arena.write_inputs(slot, flatten(case.data)[1])
        return _reading(self._court.worker.ask("call", budget, slot=slot, delay_us=delay_us))

    def _mismatch(self, case: Case, slot: int, tolerance: Tolerance) -> str | None:
        outputs = self._court.arena.read_outputs(slot)
        return mismatch(outputs, flatten(case.expected)[1], self._output_names, tolerance)


def _reading(reply: Message) -> Reading:
    time_us, host_us = reply.get("time_us"), reply.get("host_us")
    if not (isinstance(time_us, float) and isinstance(host_us, float)):
        raise forged("a time that is not a number")
    if not (math.isfinite(time_us + host_us) and time_us >= 0 <= host_us):
        raise forged("a time that no clock gives")
    return Reading(time_us, host_us, reply.get("host_counted") is True)
