"""Rounds: several calls on several slots, timed whole by the judge. docs/timing.md gives the argument."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.checking.cases import Case
from harness.checking.compare import Mismatch
from harness.checking.context import RunContext
from harness.device.gate import Pace, Step
from harness.launch.process import Budget
from harness.launch.shared_memory import BLOCK_BYTES
from harness.model.task import Shape
from harness.transport.blocks import Blocks

_MOST_CALLS = 64
# The first loads kernels and touches pages.
_FIXED_COST_ROUNDS = 4


@dataclass(frozen=True)
class FixedCost:
    """What a round takes with no entry in it: copies, and the switches between two processes."""

    most_calls: int
    one_us: float
    most_us: float

    def of_us(self, calls: int) -> float:
        share = (calls - 1) / max(1, self.most_calls - 1)
        return self.one_us + share * (self.most_us - self.one_us)


class Rounds:
    def __init__(self, context: RunContext, shared: Blocks, private: Blocks, budget: Budget) -> None:
        self._context = context
        self._shared = shared
        self._private = private
        self._budget = budget
        self._kinds = list(shared.layout.slot_bytes)

    def untimed(self, case: Case, calls: int) -> None:
        """The same values in every slot, to warm the slots up."""
        self.stage(0, case)
        for slot in range(1, calls):
            self._context.tell_values(case, self._shared.layout, slot)
        for kind in self._kinds:
            self._shared.halves(kind, calls)[0].copy_(self._private.halves(kind, 1)[0])
        self._context.device.synchronize()
        self._context.gate.open()
        self._context.worker.ask("arm", self._budget, count=calls)
        self._context.worker.ask("round", self._budget, pace=Pace.STEPPED)
        for kind in self._kinds:
            self._copy_out(kind, calls)()

    def stage(self, slot: int, case: Case) -> None:
        self._context.hand_over(case, self._private, slot)

    def timed_us(self, calls: int, pace: Pace, patience_s: float) -> float | None:
        """Race the staged values. None if the calls could not be queued within `patience_s`."""
        context, worker, main = self._context, self._context.worker, self._context.device.kind
        aside = [kind for kind in self._kinds if kind != main]
        for kind in aside:  # an entry reads CPU tensors while it queues
            self._copy_in(kind, calls)()
        context.device.synchronize()
        copy_in, copy_out = self._copy_in(main, calls), self._copy_out(main, calls)
        context.gate.shut()
        worker.ask("arm", self._budget, count=calls)
        worker.tell("round", pace=pace)
        if pace is Pace.QUEUED:
            blocked = not worker.answers_within(patience_s)
            if blocked:
                context.gate.open()
            worker.reply(self._budget)
            worker.tell("drain")
            if blocked:
                worker.reply(self._budget)
                return None

        def wait() -> None:
            worker.reply(self._budget)
            if pace is not Pace.QUEUED and main != "cpu":
                worker.ask("drain", self._budget)

        time_us = context.gate.time_round_us(copy_in, wait, copy_out)
        for kind in aside:
            self._copy_out(kind, calls)()
        return time_us

    def mismatch(self, slot: int, case: Case) -> Mismatch | None:
        context = self._context
        result = context.result(self._private.layout, slot, self._private.outputs(slot))
        return context.cases.mismatch(case, result, context.task.tolerance)

    def _copy_in(self, kind: str, calls: int) -> Step:
        return _copying(self._private.halves(kind, calls)[0], self._shared.halves(kind, calls)[0])

    def _copy_out(self, kind: str, calls: int) -> Step:
        return _copying(self._shared.halves(kind, calls)[1], self._private.halves(kind, calls)[1])


def _copying(source: Tensor, target: Tensor) -> Step:
    # A kernel, not a memcpy: a copy engine would leave the multiprocessors to the worker, on free time.
    return lambda: torch.bitwise_or(source, 0, out=target)


def measure_fixed_cost(context: RunContext, shape: Shape) -> FixedCost:
    """Call it before the entry is loaded, while nothing in the worker could gain by being slow."""
    case = context.cases.make(shape, "fixed cost")
    shared, private = context.bind(case, context.setup)
    most_calls = max(1, min(_MOST_CALLS, BLOCK_BYTES // max(shared.layout.slot_bytes.values())))
    rounds = Rounds(context, shared, private, context.setup)
    rounds.untimed(case, most_calls)

    def cost_us(calls: int) -> float:
        # The least, since a hiccup here would be taken off the entry's time.
        pace, patience_s = context.gate.paces[0], context.setup.limit_s
        return min(rounds.timed_us(calls, pace, patience_s) or math.inf for _ in range(_FIXED_COST_ROUNDS))

    return FixedCost(most_calls, cost_us(1), cost_us(most_calls))
