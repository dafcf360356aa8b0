"""Rounds: several calls, each on its own slot, that the judge times as a whole. See docs/timing.md."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.checking.buffer_sizes import BufferSizes
from harness.checking.cases import Case
from harness.checking.context import RunContext
from harness.checking.exchange import Exchange
from harness.checking.mismatch import Mismatch
from harness.device.gate import Pace, Step
from harness.launch.budget import Budget
from harness.launch.shared_memory import BLOCK_BYTES
from harness.transport.channel import Message
from harness.transport.forms import Form

_MAX_CALLS = 64


@dataclass(frozen=True)
class FixedCost:
    """The time of a round with no entry in it: the copies, and the switches between two processes."""

    most_calls: int
    one_us: float
    most_us: float
    # With nothing for the worker to copy. It is measured only if the entry has chosen the stand-in.
    bare: "FixedCost | None" = None

    def of_us(self, calls: int) -> float:
        """The fixed cost of a round of `calls` calls, by linear interpolation."""
        share = (calls - 1) / max(1, self.most_calls - 1)
        return self.one_us + share * (self.most_us - self.one_us)


class Rounds:
    """The judge's side of one shape's rounds: stages inputs, has the worker run them, and checks results."""

    def __init__(self, exchange: Exchange, budget: Budget) -> None:
        self._exchange = exchange
        self._context = exchange.context
        self._shared = exchange.shared
        self._private = exchange.private
        self._budget = budget
        self.layout = exchange.buffer_sizes.layout
        self._kinds = list(self.layout.slot_bytes)
        self.stand_in_is_overstated = False
        self.last_reply: Message = {}  # to a timed round; on the CPU it has the worker's time of that round

    def untimed(self, calls: int) -> None:
        """Run a warm-up round, in which every slot has the values that are staged for the first."""
        self._exchange.repeat_staged(range(calls))
        self._context.device.synchronize()
        self._context.gate.open()
        self._context.worker.ask("arm", self._budget, count=calls)
        self._context.worker.ask("round", self._budget, pace=Pace.STEPPED)
        for kind in self._kinds:
            self._copy_out(kind, calls)()

    def stage(self, slot: int, case: Case) -> None:
        """Put a case's inputs in a private slot, where the worker cannot see them until the round starts."""
        self._exchange.write(case, self._private, slot)

    def timed_us(self, calls: int, pace: Pace, timeout_s: float) -> float | None:
        """Time a round on the staged inputs. Return None if it could not be queued within `timeout_s`."""
        context = self._context
        worker = context.worker
        main = context.device.kind
        must_drain = pace is not Pace.QUEUED and context.device.traits.is_asynchronous
        other_kinds = [kind for kind in self._kinds if kind != main]
        for kind in other_kinds:  # an entry reads CPU tensors while it queues
            self._copy_in(kind, calls)()
        context.device.synchronize()
        copy_in = self._copy_in(main, calls)
        copy_out = self._copy_out(main, calls)
        context.gate.shut()
        worker.ask("refill_cache", self._budget)
        worker.ask("arm", self._budget, count=calls)
        worker.tell("round", pace=pace)
        if pace is Pace.QUEUED:
            blocked = not worker.answers_within(timeout_s)
            if blocked:
                context.gate.open()
            worker.reply(self._budget)
            worker.tell("drain")
            if blocked:
                worker.reply(self._budget)
                return None

        def wait() -> None:
            self.last_reply = worker.reply(self._budget)
            if must_drain:
                worker.ask("drain", self._budget)

        time_us = context.gate.time_round_us(pace, copy_in, wait, copy_out)
        for kind in other_kinds:
            self._copy_out(kind, calls)()
        return time_us

    def mismatch(self, slot: int, case: Case) -> Mismatch | None:
        """Say how the result in `slot` is wrong for `case`. Return None if it is right."""
        report = self._context.worker.ask("report", self._budget, slot=slot)
        returned = self._exchange.read(report, self._private, slot)
        self.stand_in_is_overstated |= self._exchange.buffer_sizes.is_overstated_for(returned.forms)
        return self._exchange.mismatch(case, returned)

    def _copy_in(self, kind: str, calls: int) -> Step:
        private_inputs, _ = self._private.slot_rows(kind, calls)
        shared_inputs, _ = self._shared.slot_rows(kind, calls)
        return _copy_step(private_inputs, shared_inputs)

    def _copy_out(self, kind: str, calls: int) -> Step:
        _, shared_outputs = self._shared.slot_rows(kind, calls)
        _, private_outputs = self._private.slot_rows(kind, calls)
        return _copy_step(shared_outputs, private_outputs)


def _copy_step(source: Tensor, target: Tensor) -> Step:
    # A kernel, not a memcpy: a copy engine would leave the multiprocessors free for untimed work.
    return lambda: torch.bitwise_or(source, 0, out=target)


def measure_fixed_cost(context: RunContext, buffer_sizes: BufferSizes) -> FixedCost:
    """Time rounds that have no entry in them.

    Call it before the entry is loaded, while nothing in the worker could gain by being slow.
    """
    rounds = Rounds(Exchange(context, buffer_sizes, context.setup), context.setup)
    most_calls = max(1, min(_MAX_CALLS, BLOCK_BYTES // max(buffer_sizes.layout.slot_bytes.values())))

    def round_us(calls: int) -> float:
        time_us = rounds.timed_us(calls, context.gate.paces[0], context.setup.limit_s) or math.inf
        return time_us - calls * float(rounds.last_reply.get("time_us", 0))

    def cost_us(calls: int) -> float:
        # A delay here would be subtracted from the entry's time. On a GPU it is the exception, so the least
        # is taken. On a CPU the least is the exception, and every entry would be charged the difference.
        traits = context.device.traits
        times_us = [round_us(calls) for _ in range(traits.fixed_cost_rounds)]
        return min(times_us) if traits.has_steady_speed else statistics.median(times_us)

    def cost_with(forms: Sequence[Form], bare: FixedCost | None) -> FixedCost:
        context.worker.ask("stand_in", context.setup, forms=[form.to_json() for form in forms])
        rounds.untimed(most_calls)
        one_us = cost_us(1)
        return FixedCost(most_calls, one_us, cost_us(most_calls) if most_calls > 1 else one_us, bare)

    bare = cost_with((), None) if buffer_sizes.is_from_entry else None
    return cost_with(buffer_sizes.stand_in, bare)
