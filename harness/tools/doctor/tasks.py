"""Whether a task can tell a right kernel from a lazy one: validation at every shape, and more."""

from collections.abc import Iterator

import torch

from harness.checking.cases import Case, Cases
from harness.checking.compare import as_numbers
from harness.checking.lazy import AN_INPUT, OLD_ANSWER, ZEROS
from harness.checking.task_functions import TaskFunctions
from harness.checking.validation import validate_shape
from harness.checking.writes import changed_inputs
from harness.device.base import Device
from harness.model.task import Shape, Task, shape_label
from harness.model.verdict import Failure
from harness.tools.doctor.check import Check, Status
from harness.transport.forms import as_integers
from harness.transport.paths import matches, walk
from harness.transport.tree import flatten

# Fixed, so that a task's validation does not come and go.
_SEED = 0
_LAZY = {
    AN_INPUT: ("inputs", "an entry that returns an input passes"),
    ZEROS: ("zeros", "zeros pass; draw larger inputs, or check more strictly"),
    OLD_ANSWER: ("old answers", "another seed's answer passes, so an entry could remember one"),
}
# A mask can make half of a result infinite. Nearly all of it means that the values overflow.
_MOST_INFINITE_SHARE = 0.9
_Finding = tuple[str, Status, str]


def check_values(task: Task, device: Device) -> Iterator[Check]:
    """Check a task at every shape. Yield a line for each kind of fault, at the first shape with it."""
    shapes = task.shapes[device.kind]
    every = [*shapes.tests, *shapes.benchmarks]
    found: dict[str, Check] = {}
    try:
        cases = Cases(TaskFunctions(task, device), _SEED)
        if not cases.functions.has_reference:
            found["values"] = Check(
                task.name, "values", "warn", "there is no reference to try its check with"
            )
        for shape in every:
            for name, status, detail in _findings_at(task, cases, shape):
                found.setdefault(name, Check(task.name, name, status, f"at {shape_label(shape)}: {detail}"))
    except Failure as failure:
        found["shapes"] = Check(task.name, "shapes", "fail", failure.reason)
    lazy = "lazy entries and ignored scales" if task.scales else "lazy entries"
    sound = f"the reference passes at {len(every)} {device.kind} shapes; {lazy} fail"
    yield from found.values() or [Check(task.name, "values", "ok", sound)]


def _findings_at(task: Task, cases: Cases, shape: Shape) -> Iterator[_Finding]:
    cases.functions.work(shape)
    validated = validate_shape(cases.functions, shape)
    for lazy in validated.passing:
        name, detail = _LAZY[lazy]
        yield name, "fail", detail
    for lazy in validated.stopped:
        remedy = "so the strong check holds entries to the reference's own error, which is stricter"
        yield _LAZY[lazy][0], "warn", f"the tolerance would pass an entry that {lazy}, {remedy}"
    if validated.noise:
        yield "noise", "fail", validated.noise
    ranges = (False, True) if task.full_range else (False,)
    for full_range in ranges:
        case = cases.make(shape, "one", full_range)
        findings = [
            *_input_findings(task, cases, case),
            *_output_findings(case),
            *_scale_findings(task, cases, case),
        ]
        for name, status, detail in findings:
            yield name, status, f"{detail} (full-range values)" if full_range else detail


def _input_findings(task: Task, cases: Cases, case: Case) -> Iterator[_Finding]:
    inputs = case.inputs
    again = cases.make(*case.name).inputs
    paths = [path for path, _ in walk(inputs.data, "data")]
    for key, patterns in (("writable", task.writable), ("scales", task.scales)):
        for pattern in patterns:
            if not any(matches(path, [pattern]) for path in paths):
                yield key, "fail", f"`{key}` lists {pattern}, which names no input"
    # What an entry may write to is often left uninitialised.
    has_other_views = inputs.recipe.views != again.recipe.views
    if has_other_views or any(changed_inputs(inputs, again.regions, task.may_change)):
        yield "seed", "fail", "one seed gave two different inputs, so no run could be replayed"
    if task.check or not cases.functions.has_reference:
        return
    regions = [region.clone() for region in inputs.regions]
    with cases.functions.code.active():
        data = inputs.recipe.data(inputs.recipe.tensors(regions))
    returned = {
        tensor.data_ptr() for tensor in flatten(cases.functions.call_reference(case.name.shape, data))[1]
    }
    in_result = [
        path for path, it in walk(data, "data") if isinstance(it, torch.Tensor) and it.data_ptr() in returned
    ]
    for path in changed_inputs(inputs, regions, [*task.updates, *in_result]):
        fix = f'if that is part of the result, add `updates: ["{path}"]`'
        yield "updates", "warn", f"the reference writes to {path}, and an entry need not; {fix}"
    for path in changed_inputs(inputs, regions, task.may_change):
        yield (
            "writable",
            "warn",
            f"the reference writes to {path}, which would be unfair in an entry; see `writable`",
        )


def _output_findings(case: Case) -> Iterator[_Finding]:
    outputs = [as_numbers(tensor) for tensor in flatten(case.expected)[1] if tensor.is_floating_point()]
    count = sum(int((~output.isfinite()).sum()) for output in outputs)
    if count > _MOST_INFINITE_SHARE * sum(output.numel() for output in outputs):
        yield "finite outputs", "fail", f"{count:,} expected values overflow or are NaN; draw smaller inputs"
        return
    nans = sum(int(output.isnan().sum()) for output in outputs)
    if nans:
        yield "NaN", "warn", f"{nans:,} expected values are NaN, and an entry must return NaN there too"


def _scale_findings(task: Task, cases: Cases, case: Case) -> Iterator[_Finding]:
    for path, tensor in walk(case.inputs.data, "data"):
        if not (isinstance(tensor, torch.Tensor) and matches(path, task.scales)):
            continue
        scales = tensor.float()
        data = cases.functions.copy(case.name.shape, case.inputs)
        ones = torch.ones_like(scales).to(tensor.dtype)
        as_integers(dict(walk(data, "data"))[path].detach()).copy_(as_integers(ones))
        if scales.min() == scales.max():
            yield "scales", "fail", f"all scales in {path} are equal, so an entry need not read them"
        elif not cases.mismatch(case, cases.functions.answer(case.name.shape, data), is_trial=True):
            yield "scales", "fail", f"an entry that ignores the scales in {path} passes"
