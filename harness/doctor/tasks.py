"""Whether a task can tell a right kernel from a lazy one."""

from collections.abc import Iterator

import torch

from harness.checking.cases import Case, Cases
from harness.checking.compare import as_doubles, mismatch
from harness.device.base import Device
from harness.doctor.check import Check
from harness.model.task import Shape, Task, Tolerance, shape_label
from harness.model.verdict import Failure
from harness.transport.layout import raw_bytes
from harness.transport.tree import flatten, matches, tensor_paths, unflatten

# Fixed, so that a task's validation does not come and go.
_SEED = 0
_OLD_ANSWERS = "another seed's answer passes, so an entry could remember one"


def check_values(task: Task, device: Device) -> Iterator[Check]:
    """One failure for each kind of fault, at the first shape that has it."""
    shapes = task.shapes[device.kind]
    every = [*shapes.tests, *shapes.benchmarks]
    faults: dict[str, str] = {}
    try:
        cases = Cases(task, device, _SEED)
        if not cases.has_reference:
            yield Check(task.name, "values", "warn", f"not validated: there is no `{task.reference}`")
            return
        for shape in every:
            for name, detail in (_check_faults if task.check else _faults_at)(task, cases, shape):
                faults.setdefault(name, f"at {shape_label(shape)}: {detail}")
    except Failure as failure:
        faults["shapes"] = failure.reason
    yield from (Check(task.name, name, "fail", detail) for name, detail in faults.items())
    if not faults:
        lazy = "zeros, old answers and ignored scales" if task.scales else "zeros and old answers"
        yield Check(
            task.name,
            "values",
            "ok",
            f"{'checked' if task.check else 'finite'} at {len(every)} {device.kind} shapes; {lazy} fail",
        )


def _check_faults(task: Task, cases: Cases, shape: Shape) -> Iterator[tuple[str, str]]:
    skeleton, outputs = flatten(cases.answer(shape, cases.make(shape, "two").data))
    for name, tensors, fault in (
        ("old answers", outputs, _OLD_ANSWERS),
        ("zeros", [*map(torch.zeros_like, outputs)], "its check lets zeros pass"),
    ):
        if not cases.mismatch(cases.make(shape, "one"), unflatten(skeleton, tensors), task.tolerance):
            yield name, fault


def _faults_at(task: Task, cases: Cases, shape: Shape) -> Iterator[tuple[str, str]]:
    cases.work(shape)
    for full_range, tolerance in ((False, task.tolerance), (True, task.full_range)):
        if tolerance is None:
            continue
        case, again, other = (cases.make(shape, label, full_range) for label in ("one", "one", "two"))
        faults = [
            *_output_faults(case, other, tolerance),
            *_scale_faults(task, cases, shape, case, tolerance),
        ]
        if not all(
            torch.equal(*map(raw_bytes, pair)) for pair in zip(case.inputs, again.inputs, strict=True)
        ):
            faults.append(("seed", "one seed gave two different inputs, so no run could be replayed"))
        yield from (
            (name, f"{detail} (full-range values)" if full_range else detail) for name, detail in faults
        )


def _passes(outputs: list[torch.Tensor], case: Case, tolerance: Tolerance) -> bool:
    return mismatch(outputs, case.outputs, [""] * len(outputs), tolerance) is None


def _output_faults(case: Case, other: Case, tolerance: Tolerance) -> Iterator[tuple[str, str]]:
    if count := sum(int((~as_doubles(output).isfinite()).sum()) for output in case.outputs):
        yield "finite outputs", f"{count:,} expected values overflow or are NaN; draw smaller inputs"
    elif _passes([torch.zeros_like(output) for output in case.outputs], case, tolerance):
        yield "zeros", "the outputs are so small that zeros pass; draw larger inputs, or lower atol"
    elif _passes(other.outputs, case, tolerance):
        yield "old answers", _OLD_ANSWERS


def _scale_faults(
    task: Task, cases: Cases, shape: Shape, case: Case, tolerance: Tolerance
) -> Iterator[tuple[str, str]]:
    skeleton = flatten(case.data)[0]
    paths = tensor_paths(skeleton, "data")
    for key, patterns in (("writable", task.writable), ("scales", task.scales)):
        for pattern in patterns:
            if not any(matches(path, [pattern]) for path in paths):
                yield key, f"`{key}` lists {pattern}, which names no input"
    for index, path in enumerate(paths):
        if not matches(path, task.scales):
            continue
        scales = case.inputs[index].float()
        ones = torch.ones_like(scales).to(case.inputs[index].dtype)
        without = unflatten(skeleton, [*case.inputs[:index], ones, *case.inputs[index + 1 :]])
        if scales.min() == scales.max():
            yield "scales", f"all scales in {path} are equal, so an entry need not read them"
        elif _passes(flatten(cases.answer(shape, without))[1], case, tolerance):
            yield "scales", f"an entry that ignores the scales in {path} passes"
