"""What holds for each of GPU MODE's problems, unless its task.yml says otherwise."""

from collections.abc import Mapping
from pathlib import Path

from harness.model.shape import as_list
from harness.model.task import ProblemFormat, Shape, Shapes, Task, Tolerance, shape_label

PROBLEM_FILE = "task.yml"
DEFAULT_TIMEOUT_S = 180.0
DEFAULT_WRITABLE = ("data",)


def task_with_defaults(
    name: str, problem_format: ProblemFormat, root: Path, files: Mapping[str, bytes], cases: Shapes
) -> Task:
    """Make a task with the defaults of GPU MODE's problems. A case is a shape, and may have a `seed`."""
    shapes = without_seeds(cases)
    return Task(
        name=name,
        format=problem_format,
        root=root,
        files=files,
        generator="generate_input",
        reference="ref_kernel",
        check="check_implementation",
        tolerance=Tolerance(),
        shapes={"cuda": shapes, "cpu": shapes},
        seeds=_seeds_by_shape(cases),
        writable=DEFAULT_WRITABLE,
        run_limit_s=DEFAULT_TIMEOUT_S,
    )


def without_seeds(cases: Shapes) -> Shapes:
    return Shapes(tuple(map(_shape_of, cases.tests)), tuple(map(_shape_of, cases.benchmarks)))


def _shape_of(case: Shape) -> Shape:
    return {key: value for key, value in case.items() if key != "seed"}


def _seeds_by_shape(cases: Shapes) -> dict[str, tuple[int, ...]]:
    """The distinct seeds of the cases that have one, by the label of their shape."""
    seeds: dict[str, tuple[int, ...]] = {}
    for case in (*cases.tests, *cases.benchmarks):
        label = shape_label(_shape_of(case))
        for seed in as_list(case.get("seed")):
            known = seeds.get(label, ())
            if isinstance(seed, int) and seed not in known:
                seeds[label] = (*known, seed)
    return seeds
