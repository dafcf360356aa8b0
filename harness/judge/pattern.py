"""What the shapes at which an entry is wrong have in common, where that is plain."""

from collections.abc import Iterator, Sequence

from harness.model.run import ShapeOutcome
from harness.model.shape import typed
from harness.model.task import Shape
from harness.model.verdict import Verdict

# With fewer on a side, some rule would fit by chance.
_FEWEST_SHAPES = 2


def remarks_on(outcomes: Sequence[ShapeOutcome]) -> Iterator[str]:
    """Lines to follow the first wrong shape's reason."""
    right, wrong = (
        [it.shape for it in outcomes if it.verdict is verdict] for verdict in (Verdict.PASSED, Verdict.WRONG)
    )
    if min(len(right), len(wrong)) >= _FEWEST_SHAPES and (rules := [*_rules(right, wrong)]):
        yield f"It is wrong wherever {', or wherever '.join(rules[:2])}."
    benchmarks = [it for it in outcomes if it.stage == "benchmark"]
    if benchmarks and all(it.verdict is Verdict.PASSED for it in benchmarks):
        flag = f"--shape {typed(benchmarks[0].shape)}"
        yield f"It is right at the benchmark shapes. To time one unranked, add {flag}"


def _rules(right: Sequence[Shape], wrong: Sequence[Shape]) -> Iterator[str]:
    """Each rule on one size that holds at all the wrong shapes, and at none of the right ones."""
    for key in wrong[0]:
        if not all(type(shape.get(key)) is int for shape in (*right, *wrong)):
            continue
        good, bad = ([shape[key] for shape in shapes] for shapes in (right, wrong))
        # The largest power of two that divides every right size: a tile, most likely.
        tile = min(size & -size for size in good)
        if tile > 1 and all(size % tile for size in bad):
            yield f"{key} is not a multiple of {tile}"
        elif min(bad) > max(good):
            yield f"{key} is over {max(good)}"
        elif max(bad) < min(good):
            yield f"{key} is under {min(good)}"
