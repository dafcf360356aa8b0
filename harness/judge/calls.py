"""Single calls of an entry at one shape, each on fresh values and checked."""

import statistics
import time

import torch

from harness.checking.cases import Case
from harness.checking.compare import Mismatch
from harness.checking.context import WARM_UP_PASSES, RunContext
from harness.device.base import Reading
from harness.launch.process import Budget, tampering
from harness.model.task import Shape, Tolerance
from harness.model.verdict import Failure, Verdict
from harness.timing import sampling
from harness.transport.channel import Message
from harness.transport.layout import copy_of, raw_bytes
from harness.transport.tree import matches, tensor_paths

# A day.
_LONGEST_US = 86400e6


class ShapeCalls:
    """Calls an entry at one shape."""

    def __init__(self, context: RunContext, shape: Shape, name: str) -> None:
        self._context = context
        self._shape = shape
        self._name = name
        self.call_count = 0

    def check(self) -> None:
        """Make two calls on the same tensors, which shows an answer that was remembered."""
        context, case = self._context, self._next_case()
        self.shared, self.private = context.bind(case, context.calls)
        self._ring_slots = context.memory.ring_slots(self.shared.layout)
        paths = enumerate(tensor_paths(self.shared.layout.data, "data"))
        self._read_only = {index: path for index, path in paths if not matches(path, context.task.writable)}
        self._checked_call(case, 0, context.build)
        del case  # two may not fit
        self._checked_call(self._next_case(), 0, context.calls)

    def check_full_range(self, tolerance: Tolerance) -> Mismatch | None:
        """Make one call on the task's full range of values."""
        return self._call(self._next_case(full_range=True), 0, self._context.calls, 0, tolerance)[1]

    def time(self, event_pair_us: float) -> sampling.Samples:
        """Warm up, and then take samples until there are enough."""
        warm_up = [self._ring_call(0) for _ in range(self._ring_slots * WARM_UP_PASSES)]
        host_us = statistics.median(reading.host_us for reading in warm_up[-self._ring_slots :])
        readings: list[Reading] = []
        started = time.monotonic()
        while not sampling.enough(
            [r.time_us for r in readings], time.monotonic() - started, self._context.replay
        ):
            readings.append(self._ring_call(sampling.delay_us(host_us)))
        return sampling.Samples(readings, event_pair_us, host_us)

    def _next_case(self, full_range: bool = False) -> Case:
        self.call_count += 1
        return self._context.cases.make(self._shape, f"{self._name}/{self.call_count}", full_range)

    def _ring_call(self, delay_us: float) -> Reading:
        return self._checked_call(
            self._next_case(), self.call_count % self._ring_slots, self._context.calls, delay_us
        )

    def _checked_call(self, case: Case, slot: int, budget: Budget, delay_us: float = 0) -> Reading:
        reading, problem = self._call(case, slot, budget, delay_us, self._context.task.tolerance)
        if problem:
            raise problem.failure()
        return reading

    def _call(
        self, case: Case, slot: int, budget: Budget, delay_us: float, tolerance: Tolerance
    ) -> tuple[Reading, Mismatch | None]:
        self._context.hand_over(case, self.shared, slot)
        self._context.device.synchronize()
        reading = _reading(self._context.worker.ask("call", budget, slot=slot, delay_us=delay_us))
        # Copies, which the worker cannot change while they are compared.
        outputs = [*map(copy_of, self.shared.outputs(slot))]
        self._require_unchanged(case, slot)
        result = self._context.result(self.shared.layout, slot, outputs)
        return reading, self._context.cases.mismatch(case, result, tolerance)

    def _require_unchanged(self, case: Case, slot: int) -> None:
        for index, path in self._read_only.items():
            now, before = (
                self.shared.bytes_at(self.shared.layout.inputs[index], slot),
                raw_bytes(case.inputs[index]),
            )
            if len(now) % 8 == before.storage_offset() % 8 == 0:  # words compare several times faster
                now, before = now.view(torch.int64), before.view(torch.int64)
            if not torch.equal(now, before):
                allowed = " and ".join(self._context.task.writable) or "none"
                rule = f"rule: inputs stay unchanged; an entry may write to {allowed}"
                raise Failure(Verdict.UNFAIR, f"it changed {path} ({rule})")


def _reading(reply: Message) -> Reading:
    time_us, host_us = reply.get("time_us"), reply.get("host_us")
    if not (isinstance(time_us, float) and isinstance(host_us, float)):
        raise tampering("a time that is not a number")
    if not (0 <= time_us < _LONGEST_US and 0 <= host_us < _LONGEST_US):
        raise tampering("a time that no clock gives")
    return Reading(time_us, host_us, reply.get("host_counted") is True)
