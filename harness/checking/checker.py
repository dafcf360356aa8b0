"""The ways of deciding whether a result is right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from harness.checking.compare import compare, is_whole
from harness.checking.distance import has_floats, measure
from harness.checking.error_bound import ErrorBound, blame_reference, is_plainly_wrong
from harness.checking.exact import ExactAnswer
from harness.checking.mismatch import Mismatch
from harness.checking.structure import FormsDiffer, Pair, outcome_pairs
from harness.checking.task_functions import Outcome
from harness.common.text import shorten
from harness.model.cause import Cause
from harness.model.complaint import Complaint
from harness.model.task import Task, Tolerance
from harness.model.verdict import Failure, Verdict
from harness.transport.paths import matches

_LONGEST_TEXT = 4000
_MOST_MAPS = 8


@dataclass
class ReferenceChecker:
    """Compares a result, and the inputs that are part of it, with the reference's.

    With an `exact` answer, an output is not wrong for the reference's inexactness. With a `bound`, outputs of
    floats are held to that too, or to that alone if not `holds_to_tolerance`.
    """

    task: Task
    tolerance: Tolerance  # for the outputs that have none of their own
    brief: bool = False  # whether a mismatch need not say how it is wrong
    exact: ExactAnswer | None = None
    bound: ErrorBound | None = None
    holds_to_tolerance: bool = True
    saw_wider_dtype: bool = False
    met_tolerance: bool = True  # whether all that it has seen would pass by the tolerance alone

    def form_mismatch(self, expected: Outcome, outcome: Outcome) -> Mismatch | None:
        try:
            found = outcome_pairs(self.task, expected, outcome)
        except FormsDiffer as difference:
            return Mismatch(str(difference), cause=difference.cause)
        self.saw_wider_dtype = any(isinstance(it, Tensor) and got.dtype != it.dtype for _, got, it in found)
        return None

    def mismatch(self, expected: Outcome, outcome: Outcome) -> Mismatch | None:
        try:
            found = outcome_pairs(self.task, expected, outcome)
        except FormsDiffer as difference:
            return Mismatch(str(difference), cause=difference.cause)
        compared = [self._compare(pair, self._tolerance_of(pair, found)) for pair in found]
        problems = [problem for problem in compared if problem]
        maps = [error_map for problem in problems for error_map in problem.maps]
        return Mismatch(problems[0].text, maps[:_MOST_MAPS]) if problems else None

    def _compare(self, pair: Pair, tolerance: Tolerance) -> Mismatch | None:
        has_own_tolerance = tolerance is not self.tolerance
        if not (self.bound and has_floats(pair.wanted)) or has_own_tolerance:
            return self._by_tolerance(pair, tolerance)
        distance = measure(pair.got, pair.wanted)
        if not distance.largest <= tolerance.atol:
            if self.holds_to_tolerance:
                problem = self._by_tolerance(pair, tolerance)
                if problem:
                    return problem
            elif self.met_tolerance:
                self.met_tolerance = not compare(*pair, tolerance, brief=True)
        return self.bound.mismatch(pair, distance)

    def _by_tolerance(self, pair: Pair, tolerance: Tolerance) -> Mismatch | None:
        problem = compare(*pair, tolerance, self.brief)
        if problem is None:
            return None
        self.met_tolerance = False
        if self.exact is None or (self.brief and is_plainly_wrong(pair)):
            return problem
        return blame_reference(pair, tolerance, self.exact, problem)

    def _tolerance_of(self, pair: Pair, every: Sequence[Pair]) -> Tolerance:
        for pattern in sorted(self.task.tolerance_for, key=len, reverse=True):
            if matches(pair.path.removeprefix("the "), [pattern]):
                return self.task.tolerance_for[pattern]
        if not is_whole(pair.wanted):
            return self.tolerance
        # With nothing but integers to compare, an `atol` of 1 or more can only be meant for them.
        is_for_integers = self.tolerance.atol >= 1 and all(is_whole(other.wanted) for other in every)
        return Tolerance(atol=self.tolerance.atol if is_for_integers else 0)


@dataclass(frozen=True)
class FunctionChecker:
    """Asks a function of the task's own, which answers `(ok, message)`, or with its complaints if any."""

    check: Callable[[Any, Any], Any]
    task: Task

    def mismatch(self, data: Any, outcome: Outcome) -> Mismatch | None:
        said = self.check(data, outcome.result)
        is_right, message = self._read_answer(said)
        if is_right:
            return None
        text = f"the task's check says: {shorten(message, _LONGEST_TEXT) or 'no'}"
        check_cause = said.cause if isinstance(said, Complaint) else None
        return Mismatch(text, cause=Cause.TASK_CHECK, check_cause=check_cause)

    def _read_answer(self, said: Any) -> tuple[bool, str]:
        """Turn any of the ways in which a check may answer into (ok, message)."""
        if isinstance(said, Complaint):
            return not said, said.text
        if getattr(said, "shape", None) == ():  # a boolean of torch or NumPy
            said = said.item()
        if isinstance(said, tuple | list) and len(said) == 2 and not isinstance(said[0], str):
            return bool(said[0]), str(said[1] or "")
        if isinstance(said, str):
            return not said, said
        if isinstance(said, list):
            return not said, "; ".join(map(str, said))
        if isinstance(said, bool):
            return said, ""
        problem = f"answered with a {type(said).__name__}; it must give (ok, message) or a string"
        where = f"the task {self.task.name}: `{self.task.check}` in reference.py"
        raise Failure(Verdict.HARNESS_ERROR, f"{where} {problem}", Cause.BROKEN_TASK)
