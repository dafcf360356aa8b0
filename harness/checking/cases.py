"""The cases of a run: inputs, what is expected of them, and whether an outcome meets that."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import torch

from harness.checking.checker import FunctionChecker, ReferenceChecker
from harness.checking.draws import WORDS, DrawRules, Values
from harness.checking.error_bound import Allowance, ErrorBound
from harness.checking.exact import ExactAnswer
from harness.checking.input_maker import InputMaker
from harness.checking.mismatch import CaseName, Mismatch
from harness.checking.overflow import is_finite, may_overflow
from harness.checking.strong_check import StrongCheck
from harness.checking.task_functions import BrokenTask, Outcome, TaskFunctions
from harness.checking.writes import ReferenceInputs
from harness.common.phases import phase
from harness.launch.error_text import read_error_text
from harness.model.cause import Cause
from harness.model.complaint import Complaint
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure
from harness.transport.inputs import Inputs

# In smaller inputs, a write may well change nothing by chance, and a copy costs little.
_LARGE_BYTES = 16 << 20


@dataclass(frozen=True)
class Case:
    """The inputs of one call, and the reference's answer to them."""

    name: CaseName
    inputs: Inputs
    expected: Outcome | None  # None where the task's own check decides alone

    def is_finite(self) -> bool:
        return is_finite([*self.inputs.tensors, self.expected])


class Cases:
    """Makes the cases of one run, and checks outcomes against them."""

    def __init__(self, functions: TaskFunctions, run_seed: int, original: bool = False) -> None:
        """With `original`, the task's tolerance alone decides, and no exact answer is asked."""
        self.functions = functions
        self._task = functions.task
        self._original = original
        self._input_maker = InputMaker(functions, run_seed)
        self._strong_checks: dict[str, StrongCheck | None] = {}  # by shape
        self._allowances: dict[tuple[str, Values], dict[str, Allowance]] = {}  # see ErrorBound.known
        self._repeatable: set[str] = set()  # the shapes at which the reference was seen to repeat itself
        self.writes: dict[str, bool] = {}  # whether the reference writes to its large inputs, by shape
        self.saw_wider_dtype = False
        self.saw_whole_inputs = False  # tensors of integers or booleans
        self.input_dtypes: set[torch.dtype] = set()  # of the last case
        # Whether all results on the task's own values would pass by its tolerance alone. None before any.
        self.met_tolerance: bool | None = None
        self.overflow = ""  # the first mismatch that extreme values excused
        # The largest absolute and relative error at each shape, where the task's own check tells them.
        self.errors: dict[str, tuple[float, ...]] = {}

    def use(self, shape: Shape, check: StrongCheck | None) -> None:
        """Have a shape's cases made and judged by this strong check, or by none."""
        self._strong_checks[shape_label(shape)] = check

    def strong_check(self, shape: Shape) -> StrongCheck | None:
        return self._strong_checks.get(shape_label(shape))

    def make(
        self,
        shape: Shape,
        label: str,
        full_range: bool = False,
        own_seed: int | None = None,
        values: Values | None = None,
    ) -> Case:
        """Make the case called `label`. By default, its values are of the kind that the shape is timed on."""
        check = self.strong_check(shape)
        if values is None:
            is_usual_call = not full_range and own_seed is None
            values = check.timed_values if check and is_usual_call else Values.OWN
        name = CaseName(shape, label, full_range, own_seed, values)
        case = Case(name, self._input_maker.make(name, check.rules if check else DrawRules()), None)
        self.input_dtypes = {tensor.dtype for tensor in case.inputs.tensors}
        self.saw_whole_inputs |= not all(tensor.is_floating_point() for tensor in case.inputs.tensors)
        if self._task.check and not self._task.updates:
            return case
        expected = self._expected(case)
        if expected:
            return dataclasses.replace(case, expected=expected)
        del case
        return self.make(*name)

    def timed_inputs(self, shape: Shape, label: str) -> Inputs:
        """Make the inputs of a timed call alone, with no answer."""
        check = self.strong_check(shape)
        name = CaseName(shape, label, False, None, check.timed_values if check else Values.OWN)
        return self._input_maker.make(name, check.rules if check else DrawRules())

    @phase("reference")
    def answer(self, case: Case) -> Outcome:
        """Call the reference on a copy of a case's inputs."""
        return self.functions.answer(case.name.shape, self.functions.copy(case.name.shape, case.inputs))

    def exact_answer(self, case: Case) -> ExactAnswer:
        assert case.expected is not None
        return ExactAnswer(self.functions, case.name.shape, case.inputs, case.expected)

    def form_mismatch(self, case: Case, outcome: Outcome) -> Mismatch | None:
        """Check an outcome's nesting, dtypes and sizes. It needs only the forms of the tensors."""
        checker = self._by_tolerance(case)
        problem = checker.form_mismatch(case.expected, outcome) if case.expected else None
        self.saw_wider_dtype |= checker.saw_wider_dtype
        return problem and dataclasses.replace(problem, case=case.name)

    @phase("comparing")
    def mismatch(self, case: Case, outcome: Outcome, is_trial: bool = False) -> Mismatch | None:
        """Check an outcome. A task's own check may write to the inputs.

        In a trial, which is one of several on a case, it gets a copy. The mismatch then has no details.
        """
        problem = self._reference_mismatch(case, outcome, is_trial) if case.expected else None
        problem = problem or self._check_mismatch(case, outcome, is_trial)
        return problem and dataclasses.replace(problem, case=case.name)

    def repeat_mismatch(self, case: Case, answer: Outcome) -> Mismatch | None:
        """Check another answer of the reference's own, which no inexactness can excuse."""
        problem = self._by_tolerance(case).mismatch(case.expected, answer) if case.expected else None
        return problem or self._check_mismatch(case, answer, is_trial=False)

    def require_reference_passes(self, name: CaseName) -> None:
        """Raise BrokenTask if the reference's own answer to a case does not pass."""
        if not (self.functions.has_reference and self.functions.device.works()):
            return
        # The tolerance is not meant for other values than the task's own.
        case = self.make(*name._replace(values=Values.OWN))
        problem = self.repeat_mismatch(case, self.answer(case))
        if problem:
            raise self.broken(name.shape, problem)

    def broken(self, shape: Shape, problem: Mismatch) -> BrokenTask:
        """The failure for a reference whose answer has this `problem`."""
        task = self._task
        fault = f"fails `{task.check}`" if task.check else "gives another answer when it is called again"
        where = f"at {shape_label(shape)}, `{task.reference}` in reference.py {fault}"
        reason = f"the task {task.name} is broken: {where}: {problem.text}"
        return BrokenTask(reason, read_error_text(problem.text))  # which may quote what the check raised

    @phase("reference")
    def _expected(self, case: Case) -> Outcome | None:
        """The reference's answer, or None if it has spoiled the case's inputs.

        A reference that left its first copy of large inputs alone gets no more copies at that shape.
        """
        if self._task.updates or sum(map(len, case.inputs.regions)) < _LARGE_BYTES:
            return self.answer(case)
        shape = case.name.shape
        label = shape_label(case.name.shape)
        reference_inputs = ReferenceInputs(case.inputs, copied=self.writes.get(label, True))
        expected = self.functions.answer(
            shape, self.functions.rebuild(shape, case.inputs, reference_inputs.tensors)
        )
        self.writes[label] = self.writes.get(label) or reference_inputs.was_written()
        has_spoiled_inputs = self.writes[label] and not reference_inputs.copied
        return None if has_spoiled_inputs else expected

    def _by_tolerance(self, case: Case, brief: bool = False) -> ReferenceChecker:
        full_range = self._task.full_range if case.name.full_range else None
        return ReferenceChecker(self._task, full_range or self._task.tolerance, brief)

    def _by_exact_answer(self, case: Case, brief: bool) -> ReferenceChecker:
        name = case.name
        exact = self.exact_answer(case)
        checker = dataclasses.replace(self._by_tolerance(case, brief), exact=exact)
        check = self.strong_check(name.shape)
        if check is None or name.full_range:
            return checker

        def further_case(number: int) -> ExactAnswer:
            return self.exact_answer(self.make(*name._replace(label=f"{name.label}/further/{number}")))

        known = self._allowances.setdefault((shape_label(name.shape), name.values), {})
        return dataclasses.replace(
            checker,
            bound=ErrorBound(check.share, name.values, exact, further_case, known, brief),
            holds_to_tolerance=name.values is Values.OWN and not self._task.strong_check,
        )

    def _reference_mismatch(self, case: Case, outcome: Outcome, is_trial: bool) -> Mismatch | None:
        name = case.name
        if self._original or self._task.check:
            checker = self._by_tolerance(case, is_trial)
        else:
            checker = self._by_exact_answer(case, is_trial)
        assert case.expected is not None
        problem = checker.mismatch(case.expected, outcome)
        if name.values is not Values.OWN:
            return problem and self._on_other_values(case, outcome, problem)
        if not name.full_range:
            self.met_tolerance = checker.met_tolerance and self.met_tolerance is not False
        was_excused = not (problem or checker.met_tolerance or checker.bound or is_trial)
        if was_excused and shape_label(name.shape) not in self._repeatable:
            self.require_reference_passes(name)  # or randomness in the reference would pass for inexactness
            self._repeatable.add(shape_label(name.shape))
        return problem

    def _on_other_values(self, case: Case, outcome: Outcome, problem: Mismatch) -> Mismatch | None:
        """Say which values showed a mismatch. It is excused if they ask more than the task did."""
        if not case.is_finite():
            return None
        called, how = WORDS[case.name.values]
        if problem.cause is Cause.VALUES and may_overflow(self.functions, case.name, case.inputs, outcome):
            excuse = f"it differs on {called}, as when a bare exp overflows, which fails nobody"
            self.overflow = self.overflow or f"{excuse}: {problem.text.splitlines()[0]}"
            return None
        text = f"on {called}, {problem.text}\nThese values come from the task's own random draws, {how}."
        cause = Cause.OTHER_VALUES if problem.cause is Cause.VALUES else problem.cause
        return dataclasses.replace(problem, text=text, cause=cause)

    def _check_mismatch(self, case: Case, outcome: Outcome, is_trial: bool) -> Mismatch | None:
        if not self._task.check:
            return None
        data = self.functions.copy(case.name.shape, case.inputs) if is_trial else case.inputs.data
        checker = FunctionChecker(functools.partial(self._check, case.name.shape), self._task)
        return checker.mismatch(data, outcome)

    def _check(self, shape: Shape, data: Any, result: Any) -> Any:
        """Call the task's check. If it raises, the result is wrong, unless the reference's fails too."""
        try:
            said = self.functions.check(shape, data, result)
        except Failure as failure:
            is_typo = isinstance(failure.__cause__, NameError | ImportError)
            if (is_typo or isinstance(failure, BrokenTask)) and not self.functions.has_reference:
                raise
            return f"it could not take the result: {failure.details.task_error}"
        if isinstance(said, Complaint) and said.errors:
            label = shape_label(shape)
            self.errors[label] = said.combine([said.errors, self.errors.get(label, said.errors)])
        return said
