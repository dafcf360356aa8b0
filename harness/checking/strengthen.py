"""Choosing the strong check for one shape: the mildest that no lazy entry passes."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import suppress

import torch

from harness.checking.cases import Cases
from harness.checking.distance import has_floats, measure
from harness.checking.draws import DrawRules, DrawTracer, Values
from harness.checking.exact import SAME_FUNCTION_SHARE
from harness.checking.lazy import LazyEntry, LazyTrials
from harness.checking.strong_check import StrongCheck
from harness.model.task import Shape, Task
from harness.model.verdict import Failure

_NEED_NO_SIGN = (Values.LARGE, Values.SMALL, Values.PEAKS, Values.SPIKES)
# Not spikes: an entry that overflows on them is excused, so one could return NaN in no time.
_TIMED_VALUES = (Values.SIGNED, Values.LARGE, Values.PEAKS)
# For a task that states no relative tolerance, and the most that a stated one counts for.
_USUAL_SHARE = 1e-4
_LARGEST_SHARE = 1e-2
_TIGHTENING = 100
# Two calls of a reference may add in another order. If they differ by this many tolerances, it is random.
_RANDOM_FACTOR = 10


def first_share(task: Task) -> float:
    """The task's tolerance, as a share of an output."""
    return min(max(task.tolerance.rtol, task.tolerance.atol_rms) or _USUAL_SHARE, _LARGEST_SHARE)


def strengthen(cases: Cases, shape: Shape, trials: LazyTrials) -> list[LazyEntry]:
    """Give `cases` a strong check at this shape. Return the lazy entries that pass even the strongest."""
    passing: list[LazyEntry] = []
    for check in _checks(cases, shape):
        cases.use(shape, check)
        passing = trials.passing()
        if not passing:
            return []
        for values in _TIMED_VALUES:
            if values in check.other_values and not trials.passing(values):
                cases.use(shape, dataclasses.replace(check, timed_values=values))
                return []
        for values in check.other_values:
            if passing:
                passing = trials.passing_once(values, passing)
        if not passing:
            return []
    return passing


def noise_in(cases: Cases, shape: Shape) -> str:
    """Say why a small answer is only noise, which no entry could match. It is empty if the answer is real."""
    task = cases.functions.task
    case = cases.make(shape, "noise", values=Values.OWN)
    exact = cases.exact_answer(case)
    for path, answer in exact.usual.items():
        if not has_floats(answer):
            continue
        again = (exact.again or exact.usual)[path]
        if measure(again, answer).is_over(_RANDOM_FACTOR * first_share(task)):
            return "its answer is random"
        is_small = measure(answer, answer).scale < task.tolerance.atol
        if is_small:
            nudged = (exact.nudged_up or exact.usual)[path]
            if measure(nudged, answer).is_over(SAME_FUNCTION_SHARE):
                return "its answer is nothing but rounding error"
    return ""


def _checks(cases: Cases, shape: Shape) -> Iterator[StrongCheck]:
    """The checks to try, from the mildest."""
    task = cases.functions.task
    check = StrongCheck(first_share(task))
    if not task.strong_check:
        yield check  # an organiser's values are part of the task, so they are the last thing to change
    check = _with_other_values(cases, shape, check)
    yield check
    yield dataclasses.replace(check, share=check.share / _TIGHTENING)


def _with_other_values(cases: Cases, shape: Shape, check: StrongCheck) -> StrongCheck:
    """Add the kinds of value that the reference can take. They have no sign if it cannot take that."""
    tracer = DrawTracer()
    inputs = cases.functions.generate(shape, 1, setting=lambda: tracer)
    limits = [torch.finfo(tensor.dtype).max for tensor in inputs.tensors if has_floats(tensor)]
    del inputs
    has_changeable_draw = tracer.count > len(tracer.kept)
    if not (limits and has_changeable_draw):
        return check
    rules = DrawRules(tuple(sorted(tracer.kept)), largest=math.sqrt(min(limits)))
    cases.use(shape, dataclasses.replace(check, rules=rules))
    if _can_take(cases, shape, Values.SIGNED):
        usable = [Values.SIGNED]
        untried = [Values.NEGATIVE, *_NEED_NO_SIGN]
    else:
        usable = []
        untried = [*_NEED_NO_SIGN]
        rules = dataclasses.replace(rules, signed=False)
        cases.use(shape, dataclasses.replace(check, rules=rules))
    usable += [values for values in untried if _can_take(cases, shape, values)]
    return dataclasses.replace(check, other_values=tuple(usable), rules=rules)


def _can_take(cases: Cases, shape: Shape, values: Values) -> bool:
    with suppress(Failure):
        return cases.make(shape, "other values", values=values).is_finite()
    return False
