"""Whether a task's reference passes its own check, and what it takes to make lazy entries fail it.

Each outcome is kept in the cache, so a task is validated once for each shape and model of device. So is what
its cases showed of their sizes, which saves every run from making some only to measure them.
"""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness.checking.buffer_sizes import BufferSizes, CaseSizes
from harness.checking.cases import Case, Cases
from harness.checking.compare import in_pieces
from harness.checking.draws import Values
from harness.checking.lazy import NOTHING, LazyEntry, LazyTrials
from harness.checking.strengthen import first_share, noise_in, strengthen
from harness.checking.strong_check import StrongCheck
from harness.checking.task_code import TaskCode
from harness.checking.task_functions import BrokenTask, Outcome, TaskFunctions
from harness.checking.writes import changed_inputs
from harness.common.errors import JudgeLost
from harness.common.files import replace
from harness.common.locks import Progress
from harness.common.phases import phase
from harness.formats.fingerprint import digest
from harness.model.task import Shape, Task, shape_label
from harness.transport.forms import copy_of
from harness.transport.paths import matches, walk
from harness.transport.tree import flatten, unflatten

# Raise it when validation changes, so that kept outcomes are not used.
_VERSION = 3
# Fixed, so that an outcome does not come and go.
_SEED = 0
_MOST_NAN_SHARE = 0.9
# What a cached outcome calls its buffer sizes.
_SIZES_KEY = "room"


class ShapeValidation(NamedTuple):
    """What validation found at one shape."""

    shape: Shape
    buffer_sizes: BufferSizes
    writes: dict[str, bool]  # see Cases
    check: StrongCheck | None = None
    stopped: Sequence[str] = ()  # the lazy entries that the tolerance would pass, and that check does not
    passing: Sequence[str] = ()  # those that nothing stops
    noise: str = ""  # why no entry could match the answer


def validate(functions: TaskFunctions, shapes: Sequence[Shape], progress: Progress) -> list[ShapeValidation]:
    """Return the outcome at each shape, cached or new. Raises BrokenTask if the task is broken at any."""
    outcomes = []
    for number, shape in enumerate(shapes, 1):
        outcome = _load_cached(functions, shape)
        if outcome is None:
            progress(f"validating the task at {shape_label(shape)} ({number} of {len(shapes)})")
            outcome = validate_shape(functions, shape)
        outcomes.append(outcome)
    return outcomes


def is_validated(functions: TaskFunctions, shape: Shape) -> bool:
    return _file(functions, shape).exists()


def _load_cached(functions: TaskFunctions, shape: Shape) -> ShapeValidation | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(_file(functions, shape).read_bytes())
        if "broken" in kept:
            again = "This was found earlier; `kernelrank doctor` validates the task again"
            raise BrokenTask(f"{kept['broken']}\n{again}")
        check = kept["check"] and StrongCheck.from_json(kept["check"])
        buffer_sizes = BufferSizes.from_json(kept.pop(_SIZES_KEY))
        return ShapeValidation(**kept | {"shape": shape, "buffer_sizes": buffer_sizes, "check": check})
    return None


def _cache(functions: TaskFunctions, outcome: ShapeValidation) -> None:
    fields = {
        "shape": outcome.shape,
        _SIZES_KEY: outcome.buffer_sizes.to_json(),
        "writes": outcome.writes,
        "check": outcome.check.to_json() if outcome.check else None,
        "stopped": outcome.stopped,
        "passing": outcome.passing,
        "noise": outcome.noise,
    }
    _write(functions, outcome.shape, fields)


def _write(functions: TaskFunctions, shape: Shape, fields: dict[str, Any]) -> None:
    with suppress(OSError):
        replace(_file(functions, shape), json.dumps(fields).encode())


def weak_task_warnings(task: Task, outcomes: Sequence[ShapeValidation]) -> list[str]:
    """Say why a task cannot tell right from wrong, and how to mend it. Such a task ranks nobody."""
    first_shapes: dict[str, Shape] = {}
    for outcome in outcomes:
        faults = [f"an entry that {lazy} passes" for lazy in outcome.passing]
        if outcome.noise:
            faults.append(outcome.noise)
        first_shapes = dict.fromkeys(faults, outcome.shape) | first_shapes
    if not first_shapes:
        return []
    found = [f"weak task: {fault} at {shape_label(shape)}" for fault, shape in first_shapes.items()]
    mend = ""
    if task.check:
        is_tasks_own = task.check in task.format.shown_code(task)  # or else its format's
        mend = f"make `{task.check}` stricter, or " if is_tasks_own else "tighten the `tolerance` there, or "
    return [*found, f"to mend the task, {mend}give it inputs on which the answer varies"]


@phase("validation")
def validate_shape(functions: TaskFunctions, shape: Shape) -> ShapeValidation:
    """Validate the task at one shape, and keep the outcome."""
    cases = Cases(functions, _SEED)
    case_sizes: list[CaseSizes] = []
    try:
        trials = LazyTrials(cases, shape, _checked_reference_answer(cases, shape, case_sizes))
    except BrokenTask as failure:
        _write(functions, shape, {"broken": failure.reason})
        raise
    outcome = ShapeValidation(shape, BufferSizes.around(case_sizes, functions.device.kind), cases.writes)
    try:
        outcome = _try_lazy_entries(cases, trials, outcome)
    except Exception:
        if functions.device.works():
            raise
    buffer_sizes = BufferSizes.around([*case_sizes, *trials.case_sizes], functions.device.kind)
    if not functions.device.works():
        # So that the next judge does not try that again.
        check = StrongCheck(first_share(functions.task)) if functions.task.strong_check else None
        _cache(functions, ShapeValidation(shape, buffer_sizes, {}, check))
        raise JudgeLost(
            "the task's code faulted on the GPU when it was tried on a lazy result or other values"
        )
    if NOTHING in outcome.passing:
        broken = _checks_nothing(cases, shape)
        _write(functions, shape, {"broken": broken.reason})
        raise broken
    outcome = outcome._replace(buffer_sizes=buffer_sizes)
    _cache(functions, outcome)
    del trials
    functions.device.release_cache()
    return outcome


def _try_lazy_entries(cases: Cases, trials: LazyTrials, found: ShapeValidation) -> ShapeValidation:
    """Add the lazy entries that pass, once the check is as strong as it needs to be and can be."""
    task = cases.functions.task
    by_tolerance = [] if task.strong_check else _names(trials.passing())
    needs_strong_check = by_tolerance or task.strong_check
    if task.check or not needs_strong_check:  # a task's own check has the last word
        return found._replace(passing=by_tolerance)
    noise = noise_in(cases, found.shape)
    if noise:
        return found._replace(passing=by_tolerance, noise=noise)
    passing = _names(strengthen(cases, found.shape, trials))
    if passing:
        return found._replace(passing=passing)
    return found._replace(check=cases.strong_check(found.shape), stopped=by_tolerance)


def _names(entries: Sequence[LazyEntry]) -> list[str]:
    return [*dict.fromkeys(entry.name for entry in entries)]


def _checks_nothing(cases: Cases, shape: Shape) -> BrokenTask:
    """The failure for a task that cannot tell an answer from none."""
    functions = cases.functions
    task = functions.task
    fault = f"the task {task.name} is broken: at {shape_label(shape)}, an entry that {NOTHING} passes"
    if task.check:
        return BrokenTask(f"{fault}. Have `{task.check}` in reference.py look at the result")
    inputs = cases.make(shape, "writes", values=Values.OWN).inputs
    regions = [region.clone() for region in inputs.regions]
    functions.call_reference(shape, functions.rebuild(shape, inputs, inputs.recipe.tensors(regions)))
    written = list(changed_inputs(inputs, regions, task.updates))
    if written:
        key = f"`updates: {json.dumps([*task.updates, *written])}`"
        return BrokenTask(
            f"{fault}. Its reference writes to {' and '.join(written)}, so add {key} to the task file"
        )
    return BrokenTask(f"{fault}. Have `{task.reference}` in reference.py return its answer")


def forget(task: Task) -> None:
    """Drop the outcomes that are kept for a task, so that it is validated again."""
    shutil.rmtree(TaskCode.of(task).validation_folder, ignore_errors=True)


def forget_if_broken(task: Task) -> None:
    """Drop the kept outcomes that found a task broken, since what broke it may lie outside its code."""
    for file in TaskCode.of(task).validation_folder.glob("*"):
        with suppress(OSError, ValueError):
            if "broken" in json.loads(file.read_bytes()):
                file.unlink()


def _file(functions: TaskFunctions, shape: Shape) -> Path:
    """The file of a shape's cached outcome. Its name covers all that the outcome depends on."""
    task = dataclasses.replace(
        functions.task, files={}, root=Path(), shapes={}, written_shapes=None, deadline=None, description=""
    )
    rules = {key: repr(value) for key, value in vars(task).items() if key != "format"}
    setting = [functions.device.model, str(torch.__version__), functions.limit_s]
    return functions.code.validation_folder / digest([_VERSION, rules, shape, setting])


def _checked_reference_answer(cases: Cases, shape: Shape, case_sizes: list[CaseSizes]) -> Outcome | None:
    """An answer of the reference that has passed the task's check. One failure may be chance; two are not."""
    for attempt in range(2):
        case = cases.make(shape, f"reference/{attempt}")
        _require_named_parts(cases, case)
        _require_numbers(cases, case)
        answer = cases.answer(case) if cases.functions.has_reference else None
        case_sizes.append(CaseSizes.of(case, answer))
        if answer is None:
            return None
        skeleton, tensors = flatten(answer)  # the check may write to what it is given
        problem = cases.repeat_mismatch(case, unflatten(skeleton, [*map(copy_of, tensors)]))
        if not problem:
            return answer
        del case, answer, tensors
    assert problem is not None
    raise cases.broken(shape, problem)


def _require_named_parts(cases: Cases, case: Case) -> None:
    """Raise BrokenTask if the task file names a part that the result does not have.

    A mistyped path would leave part of the result unchecked, or checked more strictly than was meant.
    """
    if not case.expected:
        return
    task = cases.functions.task
    paths = list(case.expected.updates)
    paths += [path for path, _ in walk(case.expected.result, "result")]
    for key, patterns in (("updates", task.updates), ("tolerance_for", task.tolerance_for)):
        for pattern in patterns:
            if not any(matches(path, [pattern]) for path in paths):
                where = f"the task {task.name} is broken: in its task file, `{key}`"
                label = shape_label(case.name.shape)
                raise BrokenTask(f"{where} names {pattern}, and there is none at {label}")


def _require_numbers(cases: Cases, case: Case) -> None:
    """Raise BrokenTask if nearly all of the reference's answer is NaN."""
    outputs = [tensor for tensor in flatten(case.expected)[1] if tensor.is_floating_point()]
    nans = sum(int(piece.isnan().sum()) for output in outputs for piece in in_pieces(output))
    if nans > _MOST_NAN_SHARE * sum(output.numel() for output in flatten(case.expected)[1]):
        task = cases.functions.task
        label = shape_label(case.name.shape)
        fault = f"`{task.reference}` in reference.py gives almost nothing but NaN; its values may overflow"
        raise BrokenTask(f"the task {task.name} is broken: at {label}, {fault}")
