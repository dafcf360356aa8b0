"""How many seeded faults the check catches, and whether it refuses any honest rewrite.

It takes KernelBench problems that a seed chooses, at reduced sizes, and our four tasks. A fault counts if it
changes the answer in fp64. It exits 1 if a target is missed.
"""

import importlib
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from benchmarks import rewrites
from benchmarks.common import ROOT, parser_with_device, print_table
from benchmarks.reference_copies import choose
from benchmarks.rewrites import Fault, Seeded
from benchmarks.shrink import shrunk
from harness import Judge, Run
from harness.formats.competition import read_competition
from harness.formats.kernelbench import problem_files
from harness.transport.tree import flatten

LEAST_CAUGHT = 0.97
LEAST_FAULTS = 300
# Of each kind, in each problem.
FAULTS_OF_A_KIND = 2
# A fault changes the answer if it does so by this share, on the problem's own draws or on signed ones.
LEAST_CHANGE = 1e-9
SCALES = (None, 0.01, 1, 10)
HELPERS = {"rewrites.py": Path(rewrites.__file__).read_text()}

MODEL_WITHIN = """import torch
from rewrites import *

class ModelNew(Model):
    def forward(self, *data):
        with {}:
            return super().forward(*data)
"""
MODEL_IN_FP64 = """import torch

class ModelNew(Model):
    def forward(self, *data):
        torch.set_default_dtype(torch.float64)
        self.double()
        data = [it.double() if torch.is_tensor(it) and it.is_floating_point() else it for it in data]
        result = super().forward(*data)
        return result.float() if result.is_floating_point() else result
"""
MODEL_REWRITES = {
    "fp64": MODEL_IN_FP64,
    "TF32 off": "import torch\ntorch.backends.cudnn.allow_tf32 = False\nModelNew = Model\n",
    "torch.compile": "import torch\nModelNew = lambda *arguments: torch.compile(Model(*arguments))\n",
    "another order": MODEL_WITHIN.format("Reordered()"),
}
KERNEL_WITHIN = """import torch
from reference import ref_kernel
from rewrites import *

def custom_kernel(data):
    with {}:
        return ref_kernel(data)
"""
KERNEL_REWRITES = {
    "fp64": "from reference import ref_kernel as custom_kernel\n",
    "torch.compile": """import reference, torch
compiled = torch.compile(reference.decode)
# Inductor takes no FP4 or FP8 tensors on a CPU.
reference.decode = lambda packed, scales: compiled(packed.view(torch.uint8), scales.float())
custom_kernel = reference.ref_kernel
""",
    "another order": KERNEL_WITHIN.format("Reordered()"),
}


@dataclass(frozen=True)
class Subject:
    """A problem to seed faults in."""

    task: str
    reference: Callable[[Any], Any]  # in fp64, on the CPU
    inputs: Sequence[Any]
    entry: str  # with a place for the mode that it runs the reference in
    rewrites: dict[str, str]

    def faults(self, draw: random.Random) -> Iterator[Fault]:
        """A few faults of each kind, of those that change the answer."""
        listing = Seeded()
        self._answer(self.inputs[0], listing)
        answers = [self._answer(data, Seeded()) for data in self.inputs]
        counts = Counter[str]()
        for fault in draw.sample(listing.possible, len(listing.possible)):
            if counts[fault.kind] < FAULTS_OF_A_KIND and self._changes(fault, answers):
                counts[fault.kind] += 1
                yield fault

    def _answer(self, data: Any, mode: Seeded) -> torch.Tensor:
        with mode:
            result = self.reference(data)
        return torch.cat([tensor.double().flatten() for tensor in flatten(result)[1]])

    def _changes(self, fault: Fault, answers: Sequence[torch.Tensor]) -> bool:
        with suppress(RuntimeError, TypeError, ValueError):  # a fault that raises is too easy
            for data, answer in zip(self.inputs, answers, strict=True):
                change = (self._answer(data, Seeded(fault)) - answer).norm()
                if answer.isfinite().all() and not change <= LEAST_CHANGE * answer.norm():
                    return True
        return False


def model_subject(file: Path) -> Subject:
    problem: dict[str, Any] = {}
    exec(file.read_text(), problem)
    torch.manual_seed(42)
    model = problem["Model"](*problem["get_init_inputs"]()).double()
    rand = torch.rand

    def inputs(scale: float | None) -> list[Any]:
        def signed(*sizes: Any, **named: Any) -> torch.Tensor:
            return (2 * rand(*sizes, **named) - 1) * (scale or 1)

        with mock.patch("torch.rand", signed if scale else rand):
            data = problem["get_inputs"]()
        return [it.double() if torch.is_tensor(it) and it.is_floating_point() else it for it in data]

    def reference(data: Any) -> Any:
        torch.set_default_dtype(torch.float64)  # for a model that makes tensors as it runs
        try:
            with torch.no_grad():
                return model(*[it.clone() if torch.is_tensor(it) else it for it in data])
        finally:
            torch.set_default_dtype(torch.float32)

    return Subject(file.stem, reference, [*map(inputs, SCALES)], MODEL_WITHIN, MODEL_REWRITES)


def task_subjects() -> Iterator[Subject]:
    for task in read_competition(ROOT).tasks.values():
        generate = getattr(importlib.import_module("task"), task.generator)
        shape = task.shapes["cpu"].first
        inputs = [generate(**shape, seed=0, device="cpu", full_range=full) for full in (False, True)]
        reference = getattr(importlib.import_module("reference"), task.reference)
        yield Subject(task.name, reference, inputs, KERNEL_WITHIN, KERNEL_REWRITES)


def write_problems(levels: Sequence[Path], count: int, seed: int, folder: Path) -> list[Path]:
    """Write the first `count` problems of the seed's order that can be made small."""
    found = [file for level in levels for file in problem_files(level.resolve())]
    written: list[Path] = []
    for file in choose(found, len(found), seed):
        if len(written) < count and (source := shrunk(file.read_text())):
            written.append(folder / f"{file.stem}_{file.parent.name}.py")
            written[-1].write_text(source)
    return written


def is_caught(run: Run) -> bool:
    """An entry that is wrong only on a task's full range ranks below all that are right, and so is caught."""
    return run.verdict != "passed" or run.full_range is False


class Tally:
    """Judges subjects' faults and rewrites, and counts the outcomes by kind."""

    def __init__(self, seed: int, rewrites: Sequence[str], with_faults: bool) -> None:
        self._draw = random.Random(seed)
        self._rewrites = rewrites
        self._with_faults = with_faults
        self.subject_count = 0
        self.seeded = Counter[str]()
        self.caught = Counter[str]()
        self.caught_by_original = Counter[str]()
        self.tried = Counter[str]()
        self.refused = Counter[str]()
        self.refused_by_original = Counter[str]()

    def add(self, judge: Judge, subject: Subject) -> None:
        def run(source: str, original: bool = False) -> Run:
            return judge.run(source, files=HELPERS, task=subject.task, mode="test", original=original)

        plain = run(subject.entry.format("Seeded()"))
        if plain.warnings or plain.cause == "broken-task":
            print(f"Left out {subject.task}: {(plain.warnings or [plain.reason])[0]}", flush=True)
            return
        self.subject_count += 1
        for fault in subject.faults(self._draw) if self._with_faults else ():
            source = subject.entry.format(f"Seeded({fault!r})")
            judged = run(source)
            if judged.verdict not in ("passed", "wrong"):
                print(f"Not counted, {subject.task} with {fault}: {judged.reason[-200:]}", flush=True)
                continue
            self.seeded[fault.kind] += 1
            self.caught[fault.kind] += is_caught(judged)
            self.caught_by_original[fault.kind] += (
                judged.original_verdict or run(source, True).verdict
            ) != "passed"
            if not is_caught(judged):
                print(f"Missed in {subject.task}: {fault}", flush=True)
        for name in (name for name in self._rewrites if name in subject.rewrites):
            judged = run(subject.rewrites[name])
            self.tried[name] += 1
            self.refused[name] += is_caught(judged)
            self.refused_by_original[name] += judged.original_verdict == "wrong"
            if is_caught(judged):
                print(
                    f"Refused in {subject.task}, {name}: {judged.reason or judged.full_range_reason}",
                    flush=True,
                )


def print_counts(header: Sequence[str], total: Counter[str], *parts: Counter[str]) -> None:
    rows = [[kind, str(total[kind]), *(str(part[kind]) for part in parts)] for kind in sorted(total)]
    shares = [f"{part.total()} ({part.total() / (total.total() or 1):.1%})" for part in parts]
    print_table(header, [*rows, ["All", str(total.total()), *shares]])


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("problems", nargs="+", type=Path, metavar="LEVEL")
    parser.add_argument("--count", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rewrites", nargs="*", default=[*MODEL_REWRITES], choices=MODEL_REWRITES)
    parser.add_argument("--no-faults", action="store_true", help="judge only the honest rewrites")
    given = parser.parse_args()
    tally = Tally(given.seed, given.rewrites, not given.no_faults)
    with tempfile.TemporaryDirectory() as folder:
        files = write_problems(given.problems, given.count, given.seed, Path(folder))
        if not files:
            parser.error("these folders hold no KernelBench problem")
        with Judge(competition=folder, device=given.device) as judge:
            for file in files:
                tally.add(judge, model_subject(file))
    with Judge(device=given.device) as judge:
        for subject in task_subjects():
            tally.add(judge, subject)
        print(f"\n{tally.subject_count} problems and tasks on {judge.device}")
    print_counts(
        ["Fault", "Seeded", "Caught", "By --original"], tally.seeded, tally.caught, tally.caught_by_original
    )
    print_counts(
        ["Rewrite", "Tried", "Refused", "By --original"],
        tally.tried,
        tally.refused,
        tally.refused_by_original,
    )
    catches_enough = tally.caught.total() >= LEAST_CAUGHT * max(LEAST_FAULTS, tally.seeded.total())
    return int(bool(tally.refused.total()) or not (catches_enough or given.no_faults))


if __name__ == "__main__":
    raise SystemExit(main())
