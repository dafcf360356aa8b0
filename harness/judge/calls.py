"""Single calls of an entry at one shape, each on fresh values and checked."""

import statistics
import time
from collections.abc import Sequence
from contextlib import nullcontext

from harness.checking.cases import Case
from harness.checking.context import WARM_UP_PASSES, RunContext
from harness.checking.exchange import Exchange
from harness.checking.mismatch import Mismatch
from harness.checking.room import Outgrown, Room
from harness.checking.writes import changed_inputs
from harness.device.base import Reading
from harness.judge.own_share import KernelTimes
from harness.launch.process import first_call_budget
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure, Verdict
from harness.timing import sampling
from harness.transport.channel import Message
from harness.transport.forms import Form

# Each at least doubles the room, so only an entry whose result grows without end needs them all.
_MOST_GROWTHS = 8
# On the CPU the samples that count are taken in the judge's rounds. These only say how long a round is.
_CPU_SAMPLES = 3


class ShapeCalls:
    """Calls an entry at one shape."""

    def __init__(self, context: RunContext, shape: Shape, name: str, room: Room | None) -> None:
        """With no `room`, the shape gets one that fits its first case."""
        self._context, self._shape, self._name = context, shape, name
        self._planned_room = room
        self._exchange: Exchange | None = None
        self._forms: Sequence[Form] = ()
        self._step = "call"  # that the worker is asked for
        self._last_reply: Message = {}
        self.call_count = self.right_count = 0

    @property
    def exchange(self) -> Exchange:
        assert self._exchange is not None
        return self._exchange

    @property
    def room(self) -> Room:
        """The room that the calls so far have needed."""
        return self.exchange.room.with_result(self._forms)

    def check(self) -> None:
        """Call on the task's own seeds, and then on secret ones.

        There are two calls at least, on the same tensors, which shows an answer that was remembered.
        """
        own = self._context.task.seeds.get(shape_label(self._shape), ())
        for seed in (*own, None) if own else (None, None):
            if problem := self._untimed_call(own_seed=seed):
                raise problem.failure("" if seed is None else "on the task's own seed, ")
            self.right_count += 1

    def check_full_range(self) -> Mismatch | None:
        """Make one call on the task's full range of values."""
        return self._untimed_call(full_range=True)

    def kernel_times(self) -> KernelTimes | None:
        """Make a call to warm up, and one under CUPTI. None if that cannot trace on this machine."""
        for step in ("call", "traced_call"):
            self._step = step
            if problem := self._untimed_call():
                raise problem.failure()
        reported = self._last_reply.get("kernels")
        return None if reported is None else KernelTimes.reported(reported)

    def time(self, event_pair_us: float) -> sampling.Samples:
        """Warm up, and then take samples until there are enough. May raise Outgrown."""
        self._ring_slots = self._context.memory.ring_slots(self.exchange.room.layout)
        warm_up = [self._ring_call(0) for _ in range(self._ring_slots * WARM_UP_PASSES)]
        host_us = statistics.median(reading.host_us for reading in warm_up[-self._ring_slots :])
        readings: list[Reading] = []
        started = time.monotonic()
        while not sampling.enough(
            [r.time_us for r in readings], time.monotonic() - started, self._context.replay
        ):
            readings.append(self._ring_call(sampling.delay_us(host_us)))
            if self._context.device.kind == "cpu" and len(readings) == _CPU_SAMPLES:
                break
        return sampling.Samples(readings, event_pair_us, host_us)

    def _next_case(self, full_range: bool = False, own_seed: int | None = None) -> Case:
        self.call_count += 1
        return self._context.cases.make(self._shape, f"{self._name}/{self.call_count}", full_range, own_seed)

    def _untimed_call(self, full_range: bool = False, own_seed: int | None = None) -> Mismatch | None:
        """Make one call. If it needs a larger room, make it again in one."""
        context, room = self._context, None
        for _ in range(_MOST_GROWTHS):
            case = self._next_case(full_range, own_seed)
            if self._exchange is None:
                room = self._planned_room or Room.untimed(case, context.device.kind)
            elif room is None and self.exchange.room.with_inputs(case) != self.exchange.room:
                room = self.exchange.room
            if room:
                self._exchange = Exchange(context, room.with_inputs(case), context.calls)
            try:
                return self._call(case, 0, 0, first=room is not None)[1]
            except Outgrown as outgrown:
                room = outgrown.room
            del case  # two may not fit
        raise Failure(Verdict.WRONG, "its result is larger at every call")

    def _ring_call(self, delay_us: float) -> Reading:
        reading, problem = self._call(self._next_case(), self.call_count % self._ring_slots, delay_us)
        if problem:
            raise problem.failure()
        return reading

    def _call(
        self, case: Case, slot: int, delay_us: float, first: bool = False
    ) -> tuple[Reading, Mismatch | None]:
        context, exchange = self._context, self.exchange
        exchange.write(case, exchange.shared, slot)
        context.device.synchronize()
        # Reading a trace can take far longer than the call.
        later = context.calls if self._step == "call" else context.build
        with first_call_budget(context.build, context.calls) if first else nullcontext(later) as budget:
            reply = context.worker.ask(self._step, budget, slot=slot, delay_us=delay_us, first=first)
        reading, returned = sampling.reading_of(reply), exchange.read(reply, exchange.shared, slot)
        self._require_unchanged(case, slot)
        self._forms, self._last_reply = returned.forms, reply
        return reading, exchange.mismatch(case, returned)

    def _require_unchanged(self, case: Case, slot: int) -> None:
        assert case.inputs is not None
        after, may_change = (
            self.exchange.shared.inputs(slot, case.inputs.recipe.regions),
            self._context.task.may_change,
        )
        for path in changed_inputs(case.inputs, after, may_change):
            rule = f"rule: inputs stay unchanged; an entry may write to {' and '.join(may_change) or 'none'}"
            raise Failure(Verdict.UNFAIR, f"it changed {path} ({rule})")
