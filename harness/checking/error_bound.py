"""Holding an entry's error to the reference's own, scaled to the output. docs/checking.md has the reasons."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.checking.compare import compare
from harness.checking.distance import Distance, has_floats, measure
from harness.checking.draws import Values
from harness.checking.exact import ExactAnswer
from harness.checking.mismatch import Mismatch
from harness.checking.structure import Pair
from harness.model.task import Tolerance

# How many times the reference's own error an entry may have. Another order of summing in fp32 gives up to
# about 25, and fp16 operands about 250. Where the reference rounds to 16 bits or to TF32, that rounding
# dwarfs the order.
_TIMES_FULL_PRECISION = 32
_TIMES_LOW_PRECISION = 4
# The largest of many errors varies more than their root mean square does.
_TIMES_FOR_LARGEST = 2
# An element whose error is this many times the entry's usual one is no part of its rounding.
_OUTLIER_FACTOR = 10
# The share of an output that any entry may be off by, in units of the task's tolerance. Signed values show a
# lower precision, since sums of them do not average it away. The other kinds are for gross faults.
_SLACK = {Values.OWN: 1, Values.SIGNED: 0.4}
_OTHER_SLACK = 10
# No inexactness of the reference excuses an error of over this share of the output.
_LARGEST_SHARE = 0.25
# On values that the task did not ask for, a reference that is further off than this shows nothing.
_UNRELIABLE_SHARE = 0.03
# The error of a smaller output is too much a matter of chance, so further cases are measured too.
_FEW_ELEMENTS = 64
_FURTHER_CASES = 4
# If no more than this share of the elements is wrong, they may lie where the answer jumps.
_JUMPS_SHARE = 0.01
_PRECISION_HINT_SHARE = 0.01


@dataclass(frozen=True)
class Allowance:
    """The errors that the reference's own would excuse: their root mean square, and the largest."""

    rms: float = 0.0
    largest: float = 0.0


@dataclass
class ErrorBound:
    """Judges the outputs of one case by their distance from its exact answer."""

    share: float  # the task's tolerance, taken as a share of the output
    values: Values
    exact: ExactAnswer
    further_case: Callable[[int], ExactAnswer]
    # By path, from earlier cases of this shape and kind. So most calls need no exact answer.
    known: dict[str, Allowance]
    brief: bool  # for a lazy result, of which it is only asked whether it passes

    def mismatch(self, pair: Pair, distance: Distance) -> Mismatch | None:
        """Say what is wrong with an output of floats, which has this `distance` from the reference's."""
        path, got, wanted = pair
        if self._holds(got, wanted, distance, self.known.get(path, Allowance())):
            return None
        if self.brief and distance.is_over(_LARGEST_SHARE):
            return Mismatch(f"{path} is wrong")
        in_fp64 = self.exact.in_fp64.get(path)
        if in_fp64 is not None and self._holds(got, in_fp64, measure(got, in_fp64), Allowance()):
            self.known.setdefault(path, _times(self.exact.reference_error(path), _TIMES_LOW_PRECISION))
            return None
        own_error = self.exact.reference_error(path)
        if self.values is not Values.OWN and self._is_unreliable(path, own_error):
            return None
        best = self.exact.best(path)
        allowance = self._allowance(path, own_error)
        self.known[path] = allowance
        distance = measure(got, best)
        if self._holds(got, best, distance, allowance):
            return None
        problem = self._describe(Pair(path, got, best), distance, allowance)
        if problem.wrong_share <= max(_JUMPS_SHARE, 1 / got.numel()):
            nearest = self.exact.nearest(path, got, best)
            if self._holds(got, nearest, measure(got, nearest), allowance):
                return None
        return replace(problem, text=f"{problem.text}\n{how_far(distance, own_error, wanted.dtype)}")

    def _is_unreliable(self, path: str, own_error: Distance) -> bool:
        """Whether the reference is too far from the exact answer for these values to show anything."""
        if own_error.is_over(_UNRELIABLE_SHARE):
            return True
        return self.exact.rounding_error(path).is_over(_UNRELIABLE_SHARE)

    def _allowance(self, path: str, own_error: Distance) -> Allowance:
        """Measure the errors that the reference's own would excuse in one output."""
        is_few = self.exact.usual[path].numel() < _FEW_ELEMENTS
        dtype = self.exact.usual[path].dtype
        times = _TIMES_FULL_PRECISION if dtype.itemsize >= 4 else _TIMES_LOW_PRECISION
        rms = 0.0
        largest = 0.0
        case_count = 1 + _FURTHER_CASES if is_few else 1
        for number in range(case_count):
            answer = self.further_case(number) if number else self.exact
            if not has_floats(answer.usual.get(path)):
                continue
            rounding = answer.rounding_error(path)
            for allowed in (
                _times(answer.reference_error(path), _TIMES_LOW_PRECISION),
                _times(rounding, times),
                Allowance(times * _one_rounding(rounding, dtype)),
                # A single sum of signed values may come out near zero.
                Allowance(self.share * rounding.scale if is_few else 0),
            ):
                if math.isfinite(allowed.rms):
                    rms = max(rms, allowed.rms)
                    largest = max(largest, allowed.largest)
        if not is_few:
            rms = min(rms, max(_LARGEST_SHARE * own_error.scale, 2 * own_error.rms))
        return Allowance(rms, largest)

    def _holds(self, got: Tensor, wanted: Tensor, distance: Distance, allowance: Allowance) -> bool:
        """Whether an output is within the bound, both as a whole and in each element."""
        if not distance.rms <= self._allowed_rms(wanted, distance, allowance):
            return False
        tolerance = self._element_tolerance(wanted, distance, allowance)
        return distance.largest <= tolerance.atol or not compare("", got, wanted, tolerance, brief=True)

    def _allowed_rms(self, wanted: Tensor, distance: Distance, allowance: Allowance) -> float:
        share = self.share * _SLACK.get(self.values, _OTHER_SLACK)
        # Fast arithmetic flushes fp32's subnormal numbers to zero, and 16 bits hold few digits of theirs.
        limits = torch.finfo(wanted.dtype)
        smallest = limits.tiny * (limits.eps if wanted.dtype == torch.float16 else 1)
        # An answer of nothing but zeros has no size to scale by.
        return max(min(share, _LARGEST_SHARE / 4) * (distance.scale or 1), allowance.rms, smallest)

    def _element_tolerance(self, wanted: Tensor, distance: Distance, allowance: Allowance) -> Tolerance:
        allowed_rms = self._allowed_rms(wanted, distance, allowance)
        share = self.share * max(1, _SLACK.get(self.values, _OTHER_SLACK))
        usual = _OUTLIER_FACTOR * min(distance.rms, allowed_rms)
        return Tolerance(rtol=share, atol=max(share * distance.scale, allowed_rms, usual, allowance.largest))

    def _describe(self, pair: Pair, distance: Distance, allowance: Allowance) -> Mismatch:
        """Name the elements that are wrong by themselves, or else those that make the whole so."""
        problem = compare(*pair, self._element_tolerance(pair.wanted, distance, allowance))
        allowed_rms = self._allowed_rms(pair.wanted, distance, allowance)
        return problem or compare(*pair, Tolerance(atol=allowed_rms)) or Mismatch(f"{pair.path} is wrong")


def blame_reference(
    pair: Pair, tolerance: Tolerance, exact: ExactAnswer, problem: Mismatch
) -> Mismatch | None:
    """Say what is wrong with an output, or return None if only the reference's inexactness fails it."""
    path, got, wanted = pair
    in_fp64 = exact.in_fp64.get(path)
    if in_fp64 is not None and not compare(path, got, in_fp64, tolerance, brief=True):
        return None
    if isinstance(wanted, Tensor) and problem.wrong_share <= max(_JUMPS_SHARE, 1 / wanted.numel()):
        is_plain = has_floats(wanted) or wanted.dtype in (torch.bool, torch.int32, torch.int64)
        best = wanted if in_fp64 is None else in_fp64
        if is_plain and not compare(path, got, exact.nearest(path, got, best), tolerance, brief=True):
            return None
    if not (has_floats(wanted) and exact.has_fp64(path)):
        return problem
    distance = measure(got, exact.best(path))
    own_error = exact.reference_error(path)
    allowed = _times(own_error, _TIMES_LOW_PRECISION)
    is_as_near = distance.rms <= allowed.rms and distance.largest <= allowed.largest
    if is_as_near and compare(path, wanted, exact.best(path), tolerance, brief=True):
        return None
    return replace(problem, text=f"{problem.text}\n{how_far(distance, own_error, wanted.dtype)}")


def is_plainly_wrong(pair: Pair) -> bool:
    """Whether an output is so far off that no exact answer is needed to say so."""
    return not has_floats(pair.wanted) or measure(pair.got, pair.wanted).is_over(_LARGEST_SHARE)


def how_far(distance: Distance, own_error: Distance, dtype: torch.dtype) -> str:
    """Say in a sentence how an entry's error compares with the reference's own."""
    own_rms = max(own_error.rms, _one_rounding(own_error, dtype))
    if not math.isfinite(distance.rms):
        return "It is not finite where the exact answer is, or the other way round."
    if not own_rms:
        return "The exact answer is zero."
    if distance.rms < own_rms:
        return "On average it is as accurate as the reference, so look at single elements."
    text = (
        f"Its error is {_rounded(distance.rms / own_rms)} times the reference's own: "
        f"{distance.rms:.2g} against {own_rms:.2g} as root mean squares, "
        f"from an exact answer of about {distance.scale:.2g}."
    )
    if distance.is_over(_PRECISION_HINT_SHARE) or distance.largest > _OUTLIER_FACTOR**2 * distance.rms:
        return text
    return f"{text} A lower precision, an approximated function or a few skipped terms would give that."


def _rounded(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):,.12g}"


def _one_rounding(error: Distance, dtype: torch.dtype) -> float:
    """The error of rounding the exact answer once. No reference counts as better than that."""
    return error.scale * torch.finfo(dtype).eps / 2


def _times(error: Distance, factor: float) -> Allowance:
    return Allowance(factor * error.rms, factor * _TIMES_FOR_LARGEST * error.largest)
