"""Whether a task's reference passes its own check, and whether lazy entries fail it.

Each outcome is kept in the cache, so a task is validated once for each shape and model of device. So is what
its cases showed of their sizes, which saves every run from making some only to measure them.
"""

import dataclasses
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness.builds.cache import cache_root
from harness.checking.cases import Case, Cases
from harness.checking.compare import in_pieces
from harness.checking.room import Room, Sample
from harness.checking.task_code import TaskCode
from harness.checking.task_functions import BrokenTask, Outcome, TaskFunctions
from harness.errors import JudgeLost
from harness.files import replace
from harness.formats.fingerprint import digest
from harness.locks import Progress
from harness.model.task import Shape, Task, shape_label
from harness.model.verdict import Failure
from harness.phases import phase
from harness.transport.forms import Form, copy_of
from harness.transport.paths import matches, updated_in, walk
from harness.transport.tree import flatten, unflatten

# Raise it when validation changes, so that kept outcomes are not used.
_VERSION = 2
# Fixed, so that an outcome does not come and go.
_SEED = 0
# A lazy answer can be right by luck, where a task has few possible answers.
_TRIES = 4
_MOST_NAN_SHARE = 0.9
_MOST_INPUTS_RETURNED = 4
NOTHING, AN_INPUT, ZEROS, OLD_ANSWER = (
    "does nothing",
    "returns an input",
    "returns zeros",
    "repeats its previous answer",
)


class Validated(NamedTuple):
    """What validation found at one shape."""

    shape: Shape
    passing: Sequence[str]  # the lazy entries that pass
    room: Room
    writes: dict[str, bool]  # see Cases


def validate(functions: TaskFunctions, shapes: Sequence[Shape], progress: Progress) -> list[Validated]:
    """The kept outcome at each shape, or a new one. Raises BrokenTask if the task is broken at any."""
    outcomes = []
    for number, shape in enumerate(shapes, 1):
        if not (outcome := _kept(functions, shape)):
            progress(f"validating the task at {shape_label(shape)} ({number} of {len(shapes)})")
        outcomes.append(outcome or validate_shape(functions, shape))
    return outcomes


def _kept(functions: TaskFunctions, shape: Shape) -> Validated | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(_file(functions, shape).read_bytes())
        if "broken" in kept:
            again = "This was found earlier; `kernelrank doctor` validates the task again"
            raise BrokenTask(f"{kept['broken']}\n{again}")
        return Validated(shape, kept["passing"], Room.from_json(kept["room"]), kept["writes"])
    return None


def weak_task_warnings(outcomes: Sequence[Validated]) -> list[str]:
    first_shapes: dict[str, Shape] = {}
    for outcome in outcomes:
        first_shapes = dict.fromkeys(outcome.passing, outcome.shape) | first_shapes
    return [
        f"weak task: an entry that {lazy} passes at {shape_label(shape)}"
        for lazy, shape in first_shapes.items()
    ]


@phase("validation")
def validate_shape(functions: TaskFunctions, shape: Shape) -> Validated:
    """Validate the task at one shape, and keep the outcome."""

    def keep(**outcome: Any) -> None:
        with suppress(OSError):
            replace(_file(functions, shape), json.dumps(outcome).encode())

    cases, samples = Cases(functions, _SEED), list[Sample]()
    try:
        answer = _sound_answer(cases, shape, samples)
    except BrokenTask as failure:
        keep(broken=failure.reason)
        raise
    try:
        passing = _lazy_entries_that_pass(cases, shape, answer, samples)
    except Exception:
        if functions.device.works():
            raise
    room = Room.around(samples, functions.device.kind)
    if not functions.device.works():
        keep(passing=[], room=room.to_json(), writes={})  # so that the next judge does not try that again
        raise JudgeLost("the task's check faulted on the GPU when it was tried on a lazy result")
    keep(passing=passing, room=room.to_json(), writes=cases.writes)
    del answer
    functions.device.release_cache()
    return Validated(shape, passing, room, cases.writes)


def forget(task: Task) -> None:
    """Drop the outcomes that are kept for a task, so that it is validated again."""
    shutil.rmtree(cache_root() / "validated" / TaskCode.of(task).digest, ignore_errors=True)


def _file(functions: TaskFunctions, shape: Shape) -> Path:
    task = dataclasses.replace(
        functions.task, files={}, root=Path(), shapes={}, written_shapes=None, deadline=None, description=""
    )
    rules = {key: repr(value) for key, value in vars(task).items() if key != "format"}
    setting = [functions.device.model, str(torch.__version__), functions.limit_s]
    return cache_root() / "validated" / functions.code.digest / digest([_VERSION, rules, shape, setting])


def _sound_answer(cases: Cases, shape: Shape, samples: list[Sample]) -> Outcome | None:
    """An answer of the reference that has passed the task's check. One failure may be chance; two are not."""
    for attempt in range(2):
        case = cases.make(shape, f"reference/{attempt}")
        _require_named_parts(cases, case)
        _require_numbers(cases, case)
        answer = cases.answer(case) if cases.functions.has_reference else None
        samples.append(Sample.of(case, answer))
        if answer is None:
            return None
        skeleton, tensors = flatten(answer)  # the check may write to what it is given
        if not (problem := cases.mismatch(case, unflatten(skeleton, [*map(copy_of, tensors)]))):
            return answer
        del case, answer, tensors
    assert problem is not None
    raise cases.broken(shape, problem)


def _require_named_parts(cases: Cases, case: Case) -> None:
    """A mistyped path would leave part of the result unchecked, or checked more strictly than was meant."""
    task = cases.functions.task
    if case.expected:
        paths = [*case.expected.updates, *(path for path, _ in walk(case.expected.result, "result"))]
        for key, patterns in (("updates", task.updates), ("tolerance_for", task.tolerance_for)):
            for pattern in patterns:
                if not any(matches(path, [pattern]) for path in paths):
                    where = f"the task {task.name} is broken: in its task file, `{key}`"
                    raise BrokenTask(
                        f"{where} names {pattern}, and there is none at {shape_label(case.name.shape)}"
                    )


def _require_numbers(cases: Cases, case: Case) -> None:
    outputs = [tensor for tensor in flatten(case.expected)[1] if tensor.is_floating_point()]
    nans = sum(int(piece.isnan().sum()) for output in outputs for piece in in_pieces(output))
    if nans > _MOST_NAN_SHARE * sum(output.numel() for output in flatten(case.expected)[1]):
        task, label = cases.functions.task, shape_label(case.name.shape)
        fault = f"`{task.reference}` in reference.py gives almost nothing but NaN; its values may overflow"
        raise BrokenTask(f"the task {task.name} is broken: at {label}, {fault}")


def _lazy_entries_that_pass(
    cases: Cases, shape: Shape, previous: Outcome | None, samples: list[Sample]
) -> list[str]:
    passing: list[tuple[str, int]] | None = None
    for number in range(_TRIES):
        case = cases.make(shape, f"lazy/{number}")
        samples.append(Sample.of(case, previous))
        passing = [
            name
            for name, outcome in _lazy_outcomes(cases, case, previous)
            if (passing is None or name in passing) and _passes(cases, case, outcome)
        ]
        if not passing or not cases.functions.device.works():
            break
        previous = previous and (case.expected or cases.answer(case))
        del case
    return [*dict.fromkeys(name for name, _ in passing or ())]


def _passes(cases: Cases, case: Case, outcome: Outcome) -> bool:
    with suppress(Failure):  # a check need not be ready for such a result
        return cases.functions.device.works() and not cases.mismatch(case, outcome, is_trial=True)
    return False


def _lazy_outcomes(
    cases: Cases, case: Case, previous: Outcome | None
) -> Iterator[tuple[tuple[str, int], Outcome]]:
    """What lazy entries would produce, each with its name and a number among those of that name."""
    assert case.inputs is not None
    data, inputs = case.inputs.data, case.inputs.tensors
    untouched = updated_in(data, cases.functions.task.updates)

    def of(skeleton: Any, tensors: Sequence[torch.Tensor]) -> Any:
        return unflatten(skeleton, [*map(copy_of, tensors)])

    def zeros(tensor: torch.Tensor) -> torch.Tensor:
        return Form.of(tensor).packed_in(Form.of(tensor).empty(tensor.device).zero_())

    yield (NOTHING, 0), Outcome(None, untouched)
    if previous is None:  # there is no reference to say what a result looks like
        for number, tensor in enumerate(inputs[:_MOST_INPUTS_RETURNED]):
            yield (AN_INPUT, number), Outcome(copy_of(tensor), {})
            yield (ZEROS, number), Outcome(zeros(tensor), {})
        return
    # Plain values are the previous answer's, since a lazy entry would not know this one's.
    (skeleton, old), outputs = flatten(previous.result), flatten((case.expected or previous).result)[1]
    outputs = outputs if len(outputs) == len(old) else old
    alike = [[tensor for tensor in inputs if tensor.shape == output.shape] for output in outputs]
    for number in range(min(_MOST_INPUTS_RETURNED, *map(len, alike)) if alike else 0):
        chosen = [own[(number + at) % len(own)] for at, own in enumerate(alike)]
        yield (AN_INPUT, number), Outcome(of(skeleton, chosen), untouched)
    blank = {path: zeros(it) if isinstance(it, torch.Tensor) else 0 for path, it in untouched.items()}
    yield (ZEROS, 0), Outcome(unflatten(skeleton, [*map(zeros, outputs)]), blank)
    yield (OLD_ANSWER, 0), Outcome(*of(*flatten(previous)))
