"""What all the steps of one run share."""

from dataclasses import dataclass

from harness.competition.task import Shapes, Task
from harness.device.base import Device
from harness.device.gate import HostGate
from harness.judge.arena import Arena
from harness.judge.cases import Case, Cases
from harness.judge.process import Budget, WorkerProcess
from harness.transport.blocks import Blocks
from harness.transport.layout import Layout

# More than one, so that no entry can count on its pointers; few, since some capture a graph for each.
RING_SLOTS = 3
# The first pass over some slots is where graphs are captured; the second shows the steady state.
WARM_UP_PASSES = 2


@dataclass(frozen=True)
class Court:
    task: Task
    shapes: Shapes
    device: Device
    cases: Cases
    arena: Arena
    gate: HostGate
    worker: WorkerProcess
    setup: Budget  # for steps that run no entry
    build: Budget
    calls: Budget
    replay: bool

    def bind(self, case: Case, budget: Budget) -> tuple[Blocks, Blocks]:
        """Turn both sides to the shape of `case`. Returns the shared blocks and the private ones."""
        self.device.release_cache()
        layout = Layout.of(case.data, case.expected)
        blocks = self.arena.lay_out(layout, RING_SLOTS)
        descriptors = list(self.arena.descriptors.values())
        self.worker.ask(
            "bind", budget, descriptors, layout=layout.to_json(), block_bytes=self.arena.block_bytes
        )
        return blocks
