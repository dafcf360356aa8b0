"""What the shapes at which an entry is wrong have in common, where that is plain."""

from collections.abc import Iterator, Sequence

from harness.model.run import ShapeOutcome
from harness.model.shape import typed
from harness.model.task import Shape
from harness.model.verdict import Verdict

# With fewer on a side, some rule would fit by chance.
_FEWEST_SHAPES = 2


def remarks_on(outcomes: Sequence[ShapeOutcome]) -> Iterator[str]:
    """Yield the lines that follow the first wrong shape's reason."""
    right = [outcome.shape for outcome in outcomes if outcome.verdict is Verdict.PASSED]
    wrong = [outcome.shape for outcome in outcomes if outcome.verdict is Verdict.WRONG]
    has_enough_shapes = min(len(right), len(wrong)) >= _FEWEST_SHAPES
    rules = list(_rules(right, wrong)) if has_enough_shapes else []
    if rules:
        yield f"It is wrong wherever {', or wherever '.join(rules[:2])}."


def shape_hint(outcomes: Sequence[ShapeOutcome]) -> Iterator[str]:
    """Yield how to time an entry that is wrong only at test shapes."""
    benchmarks = [outcome for outcome in outcomes if outcome.stage == "benchmark"]
    if benchmarks and all(outcome.verdict is Verdict.PASSED for outcome in benchmarks):
        flag = f"--shape {typed(benchmarks[0].shape)}"
        yield f"It is right at the benchmark shapes. To time one unranked, add {flag}"


def _rules(right: Sequence[Shape], wrong: Sequence[Shape]) -> Iterator[str]:
    """Each rule on one size that holds at all the wrong shapes, and at none of the right ones."""
    for key in wrong[0]:
        if not all(type(shape.get(key)) is int for shape in (*right, *wrong)):
            continue
        good = [shape[key] for shape in right]
        bad = [shape[key] for shape in wrong]
        # The largest power of two that divides every right size: a tile, most likely.
        tile = min(size & -size for size in good)
        if tile > 1 and all(size % tile for size in bad):
            yield f"{key} is not a multiple of {tile}"
        elif min(bad) > max(good):
            yield f"{key} is over {max(good)}"
        elif max(bad) < min(good):
            yield f"{key} is under {min(good)}"
