"""The gate: two flags, "go" and "done", that the judge and a worker share.

With them the judge times a round of calls on a clock that the entry cannot reach. The flags are in host
memory even for a GPU, so that the judge can always unblock its own stream.
"""

import ctypes
import mmap
import os
import time
from collections.abc import Callable
from enum import Enum

GATE_BYTES = mmap.PAGESIZE
GO_OFFSET = 0
DONE_OFFSET = 128

# Time for the worker to read its request and reach the gate, before the clock starts.
HEAD_START_US = 1000
# Waking from a long sleep can take hundreds of µs, so the judge polls for as long as that would show.
POLL_NS = 50_000_000
# It sleeps between polls: spinning would slow an entry on the core's other thread.
_POLL_SLEEP_S = 20e-6

Step = Callable[[], object]


class Pace(str, Enum):
    """How the calls of a round are issued."""

    QUEUED = "queued"  # all ahead of time, behind the gate, so that host time does not count
    # The first behind the gate, and each waited for. A result's copy is not: it is no work of the entry's.
    BLOCKING = "blocking"
    # Once the gate has opened, and each waited for with its copy. This suits calls on streams of their own.
    STEPPED = "stepped"


class HostGate:
    """A gate that the judge and the worker poll from the CPU, timed with the host's clock."""

    paces: tuple[Pace, ...] = (Pace.STEPPED,)  # the most favourable to the entry first

    def __init__(self, descriptor: int) -> None:
        page = mmap.mmap(descriptor, GATE_BYTES)
        self._go = ctypes.c_uint32.from_buffer(page, GO_OFFSET)
        self._done = ctypes.c_uint32.from_buffer(page, DONE_OFFSET)

    # The judge's side.

    def shut(self) -> None:
        self._go.value = 0
        self._done.value = 0

    def open(self) -> None:
        self._go.value = 1

    def time_round_us(self, pace: Pace, copy_in: Step, wait: Step, copy_out: Step) -> float:
        """Time one round, from before the inputs are copied in until the outputs are copied out.

        By then the outputs are out of the worker's reach. `wait` returns when the worker says that it has
        finished, and raises if it fails.
        """
        time.sleep(HEAD_START_US / 1e6)
        start_ns = time.perf_counter_ns()
        copy_in()
        self.open()
        while not self._done.value and time.perf_counter_ns() - start_ns < POLL_NS:
            time.sleep(_POLL_SLEEP_S)
        flagged = self._done.value
        if not flagged:
            wait()
        copy_out()
        time_us = (time.perf_counter_ns() - start_ns) / 1000
        if flagged:
            wait()
        return time_us

    # The worker's side.

    def hold_host(self) -> None:
        """Block this thread until the judge opens the gate."""
        while not self._go.value:
            os.sched_yield()

    def hold_stream(self) -> None:
        """Hold back the calls that follow until the judge opens the gate."""
        self.hold_host()

    def signal_done(self) -> None:
        self._done.value = 1
