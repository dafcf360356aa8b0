"""What all the steps of one run share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from harness.checking.cases import Case, Cases
from harness.device.base import Device
from harness.device.gate import HostGate
from harness.launch.process import Budget, WorkerProcess, tampering
from harness.launch.shared_memory import SharedMemory
from harness.model.task import Shapes, Task, shape_label
from harness.model.verdict import Failure, Verdict
from harness.transport.blocks import Blocks
from harness.transport.layout import Described, Form, Layout, forms_of
from harness.transport.tree import PLAIN, unflatten

# The first pass over some slots is where graphs are captured; the second shows the steady state.
WARM_UP_PASSES = 2

# What an entry returns at each shape, by its label.
Results = Mapping[str, Described]


@dataclass(frozen=True)
class RunContext:
    """One run's worker, shared memory, cases and time limits."""

    task: Task
    shapes: Shapes
    results: Results  # for a task that expects no form of them
    device: Device
    cases: Cases
    memory: SharedMemory
    gate: HostGate
    worker: WorkerProcess
    setup: Budget  # for steps that run no entry
    build: Budget
    calls: Budget
    replay: bool

    def reserve(self) -> None:
        """Make room for the largest shape at once. A block that was outgrown could never be given back."""
        self.memory.reserve(
            [self._layout(self.cases.make(shape, "layout")) for shape in self.shapes.benchmarks]
        )

    def bind(self, case: Case, budget: Budget) -> tuple[Blocks, Blocks]:
        """Set the judge and the worker up for the shape of `case`. Returns the shared and private blocks."""
        self.device.release_cache()
        layout = self._layout(case)
        blocks = self.memory.lay_out(layout)
        descriptors = list(self.memory.descriptors.values())
        self.worker.ask(
            "bind", budget, descriptors, layout=layout.to_json(), block_bytes=self.memory.block_bytes
        )
        return blocks

    def hand_over(self, case: Case, blocks: Blocks, slot: int) -> None:
        """Write a case's tensors to a slot, and tell the worker of any plain values that are its own."""
        if [*map(Form.of, case.inputs)] != [place.form for place in blocks.layout.inputs]:
            problem = "the sizes of its inputs change with the seed, so an entry cannot be given fresh values"
            raise Failure(Verdict.UNSUPPORTED, f"the task {self.task.name} cannot be judged: {problem}")
        blocks.write_inputs(slot, case.inputs)
        self.tell_values(case, blocks.layout, slot)

    def tell_values(self, case: Case, layout: Layout, slot: int) -> None:
        """Send a case's plain values, if they differ from those that the shape was set up with."""
        if case.parts[0] != layout.data:
            self.worker.ask("use_values", self.calls, slot=slot, skeleton=case.parts[0])

    def result(self, layout: Layout, slot: int, outputs: Sequence[Tensor]) -> Any:
        """What the entry returned for a slot, around the judge's copies of its tensors."""
        values = self.worker.ask("values", self.calls, slot=slot).get("values") if layout.value_count else []
        if (
            not isinstance(values, list)
            or [type(value) in PLAIN for value in values] != [True] * layout.value_count
        ):
            raise tampering("values that its result cannot hold")
        return unflatten(layout.result, outputs, iter(values))

    def _layout(self, case: Case) -> Layout:
        probed = self.results.get(shape_label(case.shape))
        return Layout.around(
            forms_of(case.data), probed or forms_of(case.expected), self.device.kind, bool(probed)
        )
