"""Checks the time that a worker reports against the judge's own clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.checking.cases import Case
from harness.checking.context import WARM_UP_PASSES, RunContext
from harness.checking.mismatch import Mismatch
from harness.common.text import plural
from harness.device.base import Reading
from harness.device.gate import Pace
from harness.model.cause import Cause
from harness.model.task import Shape
from harness.model.verdict import Failure, Verdict
from harness.timing.rounds import FixedCost, Rounds
from harness.timing.sampling import SHORTEST_US, Samples, delay_us, is_slow, middle_mean, reading_of

# No entry's ranked time is further than this below the time per call that the judge measured.
MARGIN_SHARE = 0.10
MARGIN_US = 1.0

# An entry's share of a round. On a GPU the fixed cost repeats to a few µs, and at about 2 µs a launch
# this much also fits the launch queue, which holds about a thousand. On a CPU a longer round would run
# on warmer caches than a single call does.
_ROUND_US = 1000
# A host that has waited at the gate is slow at first. That adds about 100 µs to a round of blocking calls.
_BLOCKING_ROUND_US = 2000
_QUEUE_TIMEOUT_S = 0.5
# How far a round's own fixed cost may lie below the one that was measured for it.
_FIXED_COST_NOISE = 0.25
# On the CPU both clocks time the same calls, so the judge's cannot give less than this share of the worker's.
_LEAST_TRUE_SHARE = 0.5
# The rounds that cannot be true may outnumber those that can by this many.
_MOST_UNTRUE_ROUNDS = 4


class TimeUnconfirmed(Failure):
    """A shape's rounds cannot be true, since their fixed cost was measured in a busy moment."""

    def __init__(self) -> None:
        reason = "the judge's clock could not confirm its time, since this machine's speed keeps changing"
        super().__init__(Verdict.HARNESS_ERROR, reason, Cause.MACHINE)


@dataclass(frozen=True)
class Crosscheck:
    """A shape's times on the judge's own clock, and whether they replace the worker's."""

    pace: Pace
    rounds_us: Sequence[float]  # per call
    overrules: bool

    @property
    def time_us(self) -> float:
        return middle_mean(self.rounds_us)


def within_margin(worker_us: float, judge_us: float) -> bool:
    """Whether the worker's time is no further below the judge's than the margin allows."""
    return worker_us >= judge_us * (1 - MARGIN_SHARE) - MARGIN_US


class Crosschecker:
    """Times one shape in rounds on the judge's own clock, and checks every result."""

    def __init__(
        self, context: RunContext, rounds: Rounds, fixed: FixedCost, launch_us: float, shape: Shape, name: str
    ) -> None:
        self._context = context
        self._rounds = rounds
        self._fixed = fixed
        self._launch_us = launch_us
        self._shape = shape
        self._name = name
        self._round_count = 0

    def check(self, samples: Samples, warm_slots: int, reuses_case: bool) -> tuple[Samples, Crosscheck]:
        """Time rounds at each pace in turn, until one works for the entry.

        A wrong answer counts against the entry only at the last pace. A CPU's speed changes by more than the
        margin from one moment to the next, so there the two clocks must time the same calls: the samples
        that are returned are the worker's times of these rounds.

        A round with more calls than `warm_slots` is warmed up: with `reuses_case`, on the staged case.

        A round that cannot be true is left out, and too many of them raise TimeUnconfirmed.
        """
        traits = self._context.device.traits
        round_us = _BLOCKING_ROUND_US if samples.host_counted and traits.is_asynchronous else _ROUND_US
        calls = min(self._fixed.most_calls, math.ceil(round_us / samples.time_us))
        has_cold_slots = calls > warm_slots
        if has_cold_slots and reuses_case:
            with self._context.caches.calling_entry():
                for _ in range(WARM_UP_PASSES):
                    self._rounds.untimed(calls)
        elif has_cold_slots:
            self._warm_up(calls)
        unsuited = Pace.QUEUED if samples.host_counted else Pace.BLOCKING
        paces = [pace for pace in self._context.gate.paces if pace is not unsuited]
        timeout_s = _QUEUE_TIMEOUT_S + 3 * calls * delay_us(samples.host_us) / 1e6
        for pace in paces:
            rounds_us: list[float] = []
            readings: list[Reading] = []
            untrue_count = 0
            while True:
                time_us, problem = self._round(calls, pace, timeout_s)
                if problem:
                    break
                if not self._can_be_true(time_us, calls):
                    untrue_count += 1
                    if untrue_count > len(rounds_us) + _MOST_UNTRUE_ROUNDS:
                        raise TimeUnconfirmed
                    continue
                rounds_us.append(max(SHORTEST_US, time_us))
                if not traits.has_steady_speed:
                    readings.append(reading_of(self._rounds.last_reply))
                    samples = replace(samples, readings=readings)
                overrules = not within_margin(samples.time_us, middle_mean(rounds_us))
                needed = traits.rounds_to_overrule if overrules else traits.rounds_to_confirm
                if len(rounds_us) >= needed or is_slow(rounds_us):
                    return samples, Crosscheck(pace, rounds_us, overrules)
        assert problem is not None
        raise problem.failure(f"in a round of {plural(calls, 'call')} on the judge's clock, ")

    def _can_be_true(self, time_us: float, calls: int) -> bool:
        """Whether a round took as long as its fixed cost, and on the CPU as the worker's time of it."""
        least_us = 0.0
        if not self._context.device.traits.is_asynchronous:
            least_us = _LEAST_TRUE_SHARE * reading_of(self._rounds.last_reply).time_us
        return time_us + self._launch_us >= least_us - _FIXED_COST_NOISE * self._fixed.of_us(calls) / calls

    def _warm_up(self, calls: int) -> None:
        for number in range(WARM_UP_PASSES):
            case = self._context.cases.make(self._shape, f"{self._name}/warm-up/{number}")
            self._rounds.stage(0, case)
            with self._context.caches.calling_entry():
                self._rounds.untimed(calls)
            # A task's own check may modify the case, so it runs once. The timed rounds check every call.
            checked_calls = 1 if self._context.task.check else calls
            problem = self._mismatch([case] * checked_calls)
            if problem:
                raise problem.failure(f"in a round of {plural(calls, 'call')}, ")
            del case  # two may not fit in memory

    def _round(self, calls: int, pace: Pace, timeout_s: float) -> tuple[float, Mismatch | None]:
        """Run one round on fresh inputs. Return the time per call, and any problem that invalidates it."""
        self._round_count += 1
        cases = []
        for slot in range(calls):
            case = self._context.cases.make(self._shape, f"{self._name}/round/{self._round_count}/{slot}")
            self._rounds.stage(slot, case)
            cases.append(case)
        with self._context.caches.calling_entry():
            total_us = self._rounds.timed_us(calls, pace, timeout_s)
        if total_us is None:
            return math.nan, Mismatch("the calls could not be queued")
        problem = self._mismatch(cases)
        fixed = self._fixed
        if fixed.bare and self._rounds.stand_in_is_overstated:
            fixed = fixed.bare
        return (total_us - fixed.of_us(calls)) / calls - self._launch_us, problem

    def _mismatch(self, cases: Sequence[Case]) -> Mismatch | None:
        for slot, case in enumerate(cases):
            problem = self._rounds.mismatch(slot, case)
            if problem:
                return replace(problem, text=f"call {slot + 1}: {problem.text}")
        return None
