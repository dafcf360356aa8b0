"""Inputs and what is expected of them, from the task's own code and the run's secret seed."""

import dataclasses
import functools
import hashlib
from dataclasses import dataclass
from typing import Any

from harness.checking.checker import Checker, FunctionChecker, ToleranceChecker
from harness.checking.mismatch import CaseName, Mismatch
from harness.checking.seeds import Seed, differ_in_scale, secret_seeding
from harness.checking.slow_draws import drawing_in_pieces
from harness.checking.task_functions import BrokenTask, Outcome, TaskFunctions
from harness.checking.writes import Loan
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure
from harness.phases import phase
from harness.transport.inputs import Inputs

_SMALL_SEEDS = 4096
# In smaller inputs, a write may well change nothing by chance, and a copy costs little.
_LARGE_BYTES = 16 << 20
_needs_small_seeds: dict[tuple[str, str, str], bool] = {}


@dataclass(frozen=True)
class Case:
    """The inputs of one call, and the reference's answer to them."""

    name: CaseName
    inputs: Inputs | None  # None once they are no longer needed
    expected: Outcome | None  # None where the task's own check decides alone


class Cases:
    """Makes the cases of one run, and checks outcomes against them."""

    def __init__(self, functions: TaskFunctions, run_seed: int) -> None:
        self.functions, self._task = functions, functions.task
        self._key = hashlib.sha256(str(run_seed).encode()).digest()
        self.writes: dict[str, bool] = {}  # whether the reference writes to its large inputs, by shape
        self.saw_wider_dtype = False
        # The largest absolute and relative error at each shape, where the task's own check tells them.
        self.errors: dict[str, tuple[float, ...]] = {}

    def make(self, shape: Shape, label: str, full_range: bool = False, own_seed: int | None = None) -> Case:
        """Make the case called `label`. Its values tell an entry nothing of any other case's."""
        name = CaseName(shape, label, full_range, own_seed)
        case = Case(name, self._inputs(name), None)
        if self._task.check and not self._task.updates:
            return case
        if expected := self._expected(case):
            return dataclasses.replace(case, expected=expected)
        del case
        return self.make(*name)

    @phase("reference")
    def answer(self, case: Case) -> Outcome:
        """Call the reference on a copy of a case's inputs."""
        assert case.inputs is not None
        return self.functions.answer(case.name.shape, self.functions.copy(case.name.shape, case.inputs))

    def for_checking(self, case: Case) -> Case:
        """The case without its inputs, if checking does not need them, so that their memory is freed."""
        return case if self._task.check else dataclasses.replace(case, inputs=None)

    def form_mismatch(self, case: Case, outcome: Outcome) -> Mismatch | None:
        """Check an outcome's nesting, dtypes and sizes. It needs only the forms of the tensors."""
        checker = self._tolerances(case)
        problem = checker.form_mismatch(case.expected, outcome) if case.expected else None
        self.saw_wider_dtype |= checker.saw_wider_dtype
        return problem and dataclasses.replace(problem, case=case.name)

    @phase("comparing")
    def mismatch(self, case: Case, outcome: Outcome, is_trial: bool = False) -> Mismatch | None:
        """Check an outcome. A task's own check may write to the inputs.

        In a trial, which is one of several on a case, it gets a copy. The mismatch then has no details.
        """
        checkers: list[Checker] = [self._tolerances(case, brief=is_trial)] if case.expected else []
        data = case.inputs and case.inputs.data
        if self._task.check and case.inputs:
            data = self.functions.copy(case.name.shape, case.inputs) if is_trial else data
            checkers.append(FunctionChecker(functools.partial(self._check, case.name.shape), self._task))
        for checker in checkers:
            if problem := checker.mismatch(data, case.expected, outcome):
                return dataclasses.replace(problem, case=case.name)
        return None

    def require_sound(self, name: CaseName) -> None:
        """Raise BrokenTask if the reference's own answer to a case does not pass."""
        if not (self.functions.has_reference and self.functions.device.works()):
            return
        case = self.make(*name)
        if problem := self.mismatch(case, self.answer(case)):
            raise self.broken(name.shape, problem)

    def broken(self, shape: Shape, problem: Mismatch) -> BrokenTask:
        """The failure for a reference whose answer has this `problem`."""
        task = self._task
        fault = f"fails `{task.check}`" if task.check else "gives another answer when it is called again"
        where = f"at {shape_label(shape)}, `{task.reference}` in reference.py {fault}"
        return BrokenTask(f"the task {task.name} is broken: {where}: {problem.text}")

    @phase("reference")
    def _expected(self, case: Case) -> Outcome | None:
        """The reference's answer, or None if it has spoiled the case's inputs.

        A reference that left its first copy of large inputs alone gets no more copies at that shape.
        """
        assert case.inputs is not None
        if self._task.updates or sum(map(len, case.inputs.regions)) < _LARGE_BYTES:
            return self.answer(case)
        shape, label = case.name.shape, shape_label(case.name.shape)
        loan = Loan(case.inputs, copied=self.writes.get(label, True))
        expected = self.functions.answer(shape, self.functions.rebuild(shape, case.inputs, loan.tensors))
        self.writes[label] = self.writes.get(label) or loan.was_written()
        return None if self.writes[label] and not loan.copied else expected

    @phase("inputs")
    def _inputs(self, name: CaseName) -> Inputs:
        if name.own_seed is not None:  # whose values must be exactly the task's
            return self.functions.generate(name.shape, name.own_seed, name.full_range)
        with drawing_in_pieces():
            return self._secret_inputs(name)

    def _secret_inputs(self, name: CaseName) -> Inputs:
        generate = functools.partial(self.functions.generate, name.shape, full_range=name.full_range)
        digest = hashlib.blake2b(name.label.encode(), key=self._key, digest_size=8).digest()
        secret, own = (
            int.from_bytes(digest, "big") >> 64 - self._task.format.seed_bits,
            self._own_seed(name.shape),
        )
        if not self._needs_small_seeds(name.shape):
            return generate(secret)
        with secret_seeding() as taken:
            inputs = generate(Seed(own, secret))
        # If it seeds something unknown to us, only the number itself can make its inputs fresh.
        return inputs if taken else generate(own + secret % max(own, _SMALL_SEEDS))

    def _own_seed(self, shape: Shape) -> int:
        every = [seed for seeds in self._task.seeds.values() for seed in seeds]
        return min(self._task.seeds.get(shape_label(shape)) or every or [1])

    def _needs_small_seeds(self, shape: Shape) -> bool:
        """Whether a huge seed changes what the generator makes.

        One shape is tried for all that differ from it only in their sizes.
        """

        def words(it: Shape) -> list[Any]:
            return [item for item in it.items() if isinstance(item[1], str | bool)]

        key = self.functions.code.digest, self._task.generator, repr(words(shape))
        if key not in _needs_small_seeds:
            listed = self._task.shapes[self.functions.device.kind].tests
            shape = next((it for it in listed if words(it) == words(shape)), shape)
            usual = self.functions.generate(shape, self._own_seed(shape)).tensors
            try:
                huge = self.functions.generate(shape, 2**self._task.format.seed_bits * 3 // 4).tensors
                _needs_small_seeds[key] = differ_in_scale(usual, huge)
            except BrokenTask:
                raise
            except Failure:  # as when it hands a seed of over 32 bits to NumPy
                _needs_small_seeds[key] = True
        return _needs_small_seeds[key]

    def _tolerances(self, case: Case, brief: bool = False) -> ToleranceChecker:
        full_range = self._task.full_range if case.name.full_range else None
        return ToleranceChecker(self._task, full_range or self._task.tolerance, brief)

    def _check(self, shape: Shape, data: Any, result: Any) -> Any:
        """Call the task's check. If it raises, the result is wrong, unless `require_sound` says no."""
        try:
            said = self.functions.check(shape, data, result)
        except Failure as failure:
            is_typo = isinstance(failure.__cause__, NameError | ImportError)
            if (is_typo or isinstance(failure, BrokenTask)) and not self.functions.has_reference:
                raise
            return f"it could not take the result: {failure.reason.partition(f'{shape_label(shape)}: ')[2]}"
        if isinstance(said, str) and (errors := getattr(said, "errors", None)):
            label = shape_label(shape)
            self.errors[label] = tuple(map(max, errors, self.errors.get(label, errors)))
        return said
