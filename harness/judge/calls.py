"""Single calls of an entry at one shape, each on fresh values and checked."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext

from harness.checking.buffer_sizes import BufferSizes, BufferTooSmall
from harness.checking.cases import Case
from harness.checking.context import WARM_UP_PASSES, RunContext
from harness.checking.draws import Values
from harness.checking.exchange import Exchange
from harness.checking.guard_bands import guarding, require_no_overrun
from harness.checking.mismatch import Mismatch
from harness.checking.writes import changed_inputs
from harness.common.errors import NeedsQuietHost
from harness.device.base import Reading
from harness.judge.own_share import KernelTimes
from harness.launch.budget import first_call_budget
from harness.model.cause import Cause
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure, Verdict
from harness.timing import sampling
from harness.transport.channel import Message
from harness.transport.forms import Form

# Each at least doubles the buffers, so only an entry whose result grows without end needs them all.
_MOST_GROWTHS = 8
# Where a device's speed is unsteady, the samples that count are taken in the judge's rounds. These few only
# say how long a round is.
_UNSTEADY_SAMPLES = 3
# Enough to tell which of a sweep's variants are near the best.
_FEW_SAMPLES = 8
# A first case also maps memory and loads kernels, so on its own it must take this many times as long.
_FIRST_CASE_FACTOR = 10
_SLOW_CALL_US = 100_000


class ShapeCalls:
    """Calls an entry at one shape."""

    def __init__(
        self,
        context: RunContext,
        shape: Shape,
        name: str,
        buffer_sizes: BufferSizes | None,
        is_timed: bool = False,
    ) -> None:
        """Set up the calls. With no `buffer_sizes`, the shape gets buffers that fit its first case."""
        self._context = context
        self._shape = shape
        self._name = name
        self._planned_sizes = buffer_sizes
        self._is_timed = is_timed
        self._cases_s: list[float] = []  # what making and checking each untimed case has taken
        self._waited_s = 0.0  # for the last call
        self._quickest_us = math.inf  # of the checked calls before the samples
        self._exchange: Exchange | None = None
        self._forms: Sequence[Form] = ()
        self._step = "call"  # that the worker is asked for
        self._last_reply: Message = {}
        self._needs_guarded_call = False
        self._is_sampling = False
        self._warm_ups = Counter[int]()  # by slot
        self._hosts_us: list[float] = []  # of the calls that have warmed a slot up
        self.call_count = 0
        self.right_count = 0

    @property
    def exchange(self) -> Exchange:
        assert self._exchange is not None
        return self._exchange

    @property
    def buffer_sizes(self) -> BufferSizes:
        """The buffer sizes that the calls so far have needed."""
        return self.exchange.buffer_sizes.with_result(self._forms)

    @property
    def is_costly(self) -> bool:
        """Whether warm-up calls repeat an earlier case, unchecked. A replay checks all that any run does."""
        limit_s = self._context.device.traits.costly_case_s
        if len(self._cases_s) == 1:
            limit_s *= _FIRST_CASE_FACTOR
        is_slow = min(self._cases_s, default=0) > limit_s
        return is_slow and self._can_repeat and not self._context.replay

    @property
    def is_slow(self) -> bool:
        """Whether each call so far has been so long that warming up could not change it."""
        return self._quickest_us >= _SLOW_CALL_US

    @property
    def _can_repeat(self) -> bool:
        return self._is_timed and self.exchange.buffer_sizes == self._planned_sizes

    def check(self) -> None:
        """Call on the task's own seeds, and then on secret ones.

        There are two calls at least, on the same tensors, which shows an answer that was remembered. At a
        costly shape that is to be timed, the samples do the last one's work.
        """
        self._needs_guarded_call = not self._context.own_values_only
        own_seeds = self._context.task.seeds.get(shape_label(self._shape), ())
        seeds = (*own_seeds, None) if own_seeds else (None, None)  # None stands for a secret one
        for seed in seeds:
            values = None if self.right_count else Values.OWN
            if seed is None and self.is_costly:
                self._repeated_call(0)
            else:
                problem = self._untimed_call(own_seed=seed, values=values)
                if problem:
                    raise problem.failure("" if seed is None else "on the task's own seed, ")
            self.right_count += 1

    def check_other_values(self) -> None:
        """Make one call on each other kind of value that the shape's strong check has. Each warms up too."""
        check = self._context.cases.strong_check(self._shape)
        if check is None:
            return
        for values in check.other_values:
            problem = self._untimed_call(values=values, warms_up=True)
            if problem:
                raise problem.failure()

    def check_full_range(self) -> Mismatch | None:
        """Make one call on the task's full range of values."""
        return self._untimed_call(full_range=True)

    def kernel_times(self) -> KernelTimes | None:
        """Make a call under CUPTI, once another has warmed up. None if that cannot trace on this machine."""
        for step in ("traced_call",) if self.call_count else ("call", "traced_call"):
            self._step = step
            problem = self._untimed_call()
            if problem:
                raise problem.failure()
        reported = self._last_reply.get("kernels")
        return None if reported is None else KernelTimes.reported(reported)

    def time(self, overhead_us: float) -> sampling.Samples:
        """Warm up, and then take samples until there are enough. May raise BufferTooSmall."""
        host_us = self._warm_up()
        if self._context.host_is_busy and host_us > sampling.MAX_DELAY_US:
            raise NeedsQuietHost("no delay could hide the host's work")
        self._is_sampling = True
        self._context.worker.ask("forget_peak", self._context.calls)
        replay = self._context.replay
        return sampling.take_samples(self._ring_call, overhead_us, host_us, replay, self._most_samples)

    @property
    def _most_samples(self) -> int:
        if not self._context.device.traits.has_steady_speed:
            return _UNSTEADY_SAMPLES
        return _FEW_SAMPLES if self._context.few_samples else sampling.MAX_SAMPLES

    def peak_memory_bytes(self) -> int | None:
        """The most device memory that the entry held during its samples, by its worker's word."""
        nbytes = self._context.worker.ask("peak_memory", self._context.calls).get("bytes")
        return nbytes if type(nbytes) is int and 0 <= nbytes < 2**53 else None

    def _warm_up(self) -> float:
        """Call until each slot of the ring is warm, and return the host's time for a call."""
        while not self._is_warm:
            slot = self._next_slot
            reading = self._repeated_call(slot) if self.is_costly else self._ring_call(0)
            self._note_warm_up(slot, reading)
        return statistics.median(self._hosts_us[-self.ring_slots :])

    def _note_warm_up(self, slot: int, reading: Reading) -> None:
        self._warm_ups[slot] += 1
        self._hosts_us.append(reading.host_us)

    @property
    def _is_warm(self) -> bool:
        passes = 1 if self.is_slow else WARM_UP_PASSES
        return all(self._warm_ups[slot] >= passes for slot in range(self.ring_slots))

    @property
    def ring_slots(self) -> int:
        """The slots that calls go round. A slow call keeps to the one that its checks have warmed up."""
        return 1 if self.is_slow else self._context.memory.ring_slots(self.exchange.buffer_sizes.layout)

    @property
    def _next_slot(self) -> int:
        return (self.call_count + 1) % self.ring_slots

    def _next_case(
        self, full_range: bool = False, own_seed: int | None = None, values: Values | None = None
    ) -> Case:
        self.call_count += 1
        label = f"{self._name}/{self.call_count}"
        return self._context.cases.make(self._shape, label, full_range, own_seed, values)

    def _untimed_call(
        self,
        full_range: bool = False,
        own_seed: int | None = None,
        values: Values | None = None,
        warms_up: bool = False,
    ) -> Mismatch | None:
        """Make one call. If it needs larger buffers, make it again with those.

        One that `warms_up` takes the next slot of the ring, if the shape is to be timed.
        """
        context = self._context
        buffer_sizes = None
        started = time.monotonic()
        case = self._next_case(full_range, own_seed, values)
        if self._exchange is None:
            buffer_sizes = self._planned_sizes or BufferSizes.untimed(case, context.device.kind)
        elif self.exchange.buffer_sizes.with_inputs(case) != self.exchange.buffer_sizes:
            buffer_sizes = self.exchange.buffer_sizes
        for _ in range(_MOST_GROWTHS):
            if buffer_sizes:
                self._exchange = Exchange(context, buffer_sizes.with_inputs(case), context.calls)
            is_usual = not full_range and values in (None, Values.OWN)
            if self._can_repeat and is_usual:  # now, since a task's check may write to the case
                self.exchange.write(case, self.exchange.private, 0)
            is_in_ring = warms_up and self._can_repeat
            slot = self.call_count % self.ring_slots if is_in_ring else 0
            try:
                reading, problem = self._call(case, slot, 0, first=buffer_sizes is not None)
            except BufferTooSmall as too_small:
                buffer_sizes = too_small.buffer_sizes
                self.call_count += 1
                continue
            self._cases_s.append(time.monotonic() - started - self._waited_s)
            if is_in_ring:
                self._note_warm_up(slot, reading)
            return problem
        raise Failure(Verdict.WRONG, "its result is larger at every call", Cause.SHAPE)

    def _repeated_call(self, slot: int) -> Reading:
        """Call on the values of the last untimed case, and leave the result unread."""
        self.call_count += 1
        self.exchange.repeat_staged(range(slot, slot + 1))
        return sampling.reading_of(self._ask(slot, 0, first=False))

    def _ring_call(self, delay_us: float) -> Reading:
        """Make a checked call on a fresh case, in the next slot of the ring."""
        slot = self._next_slot
        reading, problem = self._call(self._next_case(), slot, delay_us)
        if problem:
            raise problem.failure()
        return reading

    def _call(
        self, case: Case, slot: int, delay_us: float, first: bool = False
    ) -> tuple[Reading, Mismatch | None]:
        exchange = self.exchange
        exchange.write(case, exchange.shared, slot)
        reply = self._ask(slot, delay_us, first)
        reading = sampling.reading_of(reply)
        if not self._is_sampling:  # or the ring could grow by slots that are cold
            self._quickest_us = min(self._quickest_us, reading.time_us)
        returned = exchange.read(reply, exchange.shared, slot)
        self._require_unchanged(case, slot)
        self._forms = returned.forms
        self._last_reply = reply
        if self._needs_guarded_call:  # before the task's own check, which may write to the case
            self._guarded_call(case, slot)
        problem = exchange.mismatch(case, returned)
        self._context.caches.note_checked_case()
        return reading, problem

    def _guarded_call(self, case: Case, slot: int) -> None:
        """Call on a case again, with guard bands around its inputs and around what the entry allocates."""
        self._needs_guarded_call = False
        exchange = self.exchange
        started = time.monotonic()
        waited_s = self._waited_s
        exchange.write(case, exchange.shared, slot)
        with guarding(case.inputs, exchange.shared, slot):
            require_no_overrun(self._ask(slot, 0, first=False, step="guarded_call"))
        self._waited_s = waited_s + time.monotonic() - started

    def _ask(self, slot: int, delay_us: float, first: bool, step: str = "") -> Message:
        """Have the worker call the entry on a slot."""
        context = self._context
        context.device.synchronize()
        # Reading a trace can take far longer than the call.
        later = context.calls if self._step == "call" else context.build
        started = time.monotonic()
        limit = first_call_budget(context.build, context.calls) if first else nullcontext(later)
        with context.caches.calling_entry(), limit as budget:
            reply = context.worker.ask(step or self._step, budget, slot=slot, delay_us=delay_us, first=first)
        self._waited_s = time.monotonic() - started
        return reply

    def _require_unchanged(self, case: Case, slot: int) -> None:
        after = self.exchange.shared.inputs(slot, case.inputs.recipe.regions)
        may_change = self._context.task.may_change
        path = next(changed_inputs(case.inputs, after, may_change), None)
        if path is not None:
            rule = f"rule: inputs stay unchanged; an entry may write to {' and '.join(may_change) or 'none'}"
            raise Failure(Verdict.UNFAIR, f"it changed {path} ({rule})", Cause.CHANGED_INPUT)
