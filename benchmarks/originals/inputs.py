"""Whether each random input has the other project's distribution.

At a problem's own sizes, the shapes and types must be equal. Then each input is made small, and drawn many
times by both sides. One that never varies must be equal. Any other must pass a two-sample Kolmogorov-Smirnov
test, at a level that gives all inputs together a 1% chance of a false alarm.
"""

import dataclasses
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from benchmarks.common import print_row, print_table
from benchmarks.originals.problems import Json, Problem
from benchmarks.originals.projects import Project
from harness.formats.sol_execbench import DefinitionFormat, problem_of
from harness.formats.sol_execbench.problem import Problem as OurProblem

DRAWS = 256
VALUES_A_DRAW = 64
LEVEL = 0.01
# A larger size of an input becomes the next above this one that the input does not have yet.
SMALL_SIZE = 8

InputMaker = Callable[[], list[Any]]


def compare_inputs(project: Project, problems: Sequence[Problem], seed: int) -> bool:
    torch.manual_seed(seed)
    chosen = [part for part in map(_random_part, problems) if part.definition["inputs"]]
    input_count = sum(len(problem.definition["inputs"]) for problem in chosen)
    limit = math.sqrt(-math.log(LEVEL / input_count / 2) / (DRAWS * VALUES_A_DRAW))
    print_table(["Problem", "Inputs", "Largest distance", "Disagree"], [])
    agreeing = 0
    for problem in chosen:
        distances = _distances(project, problem)
        differing = [name for name, distance in distances.items() if distance > limit]
        print_row([problem.name, str(len(distances)), f"{max(distances.values()):.4f}", " ".join(differing)])
        agreeing += not differing
    print(f"{agreeing} of {len(chosen)} problems agree, in {input_count} inputs; the limit is {limit:.4f}")
    return agreeing == len(chosen)


def _random_part(problem: Problem) -> Problem:
    """The problem's first workload, with only its random inputs."""
    workload = problem.workloads[0]
    sources = {name: source for name, source in workload["inputs"].items() if source["type"] == "random"}
    inputs = {name: spec for name, spec in problem.definition["inputs"].items() if name in sources}
    definition = problem.definition | {
        "inputs": inputs,
        "reference": f"def run({', '.join(inputs)}): pass",
        "custom_inputs_entrypoint": None,
    }
    return dataclasses.replace(problem, definition=definition, workloads=[workload | {"inputs": sources}])


def _distances(project: Project, problem: Problem) -> dict[str, float]:
    """The largest gap between the two sides' cumulative distributions, for each input. 1 if forms differ."""
    names = list(problem.definition["inputs"])
    ours, theirs = (make() for make in _makers(project, problem, "meta"))
    small = _made_small(problem, theirs)
    draws = [
        list(zip(*(make() for _ in range(DRAWS)), strict=True)) for make in _makers(project, small, "cpu")
    ]
    distances = {}
    for at, name in enumerate(names):
        has_same_form = (ours[at].shape, ours[at].dtype) == (theirs[at].shape, theirs[at].dtype)
        distances[name] = _distance(draws[0][at], draws[1][at]) if has_same_form else 1.0
    return distances


def _makers(project: Project, problem: Problem, device: str) -> tuple[InputMaker, InputMaker]:
    """Our maker of a problem's inputs, and theirs."""
    with tempfile.TemporaryDirectory() as folder:
        task = DefinitionFormat().load(problem.write(Path(folder)))
    assert task is not None
    ours = OurProblem(problem_of(task), ModuleType("unused"))

    def make() -> list[Any]:
        seed = int(torch.randint(2**62, ()))
        return list(ours.generate_input(seed, device, **task.shapes["cpu"].first)["inputs"].values())

    return make, project.input_maker(problem.definition, problem.workloads[0], device)


def _made_small(problem: Problem, tensors: Sequence[Tensor]) -> Problem:
    """Shrink each input, and keep which of its sizes are equal. The outputs are of no account."""
    axes: Json = {}
    inputs = {}
    for (name, spec), tensor in zip(problem.definition["inputs"].items(), tensors, strict=True):
        large = sorted({size for size in tensor.shape if size > SMALL_SIZE})
        sizes = [SMALL_SIZE + 1 + large.index(size) if size in large else size for size in tensor.shape]
        axes |= {f"size{size}": {"type": "const", "value": size} for size in sizes}
        inputs[name] = spec | {"shape": [f"size{size}" for size in sizes]}
    outputs = {"unused": {"shape": [], "dtype": "float32"}}
    definition = problem.definition | {"axes": axes, "inputs": inputs, "outputs": outputs, "constraints": []}
    return dataclasses.replace(
        problem, definition=definition, workloads=[problem.workloads[0] | {"axes": {}}]
    )


def _distance(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> float:
    our_rows, their_rows = (torch.stack([it.double().flatten() for it in side]) for side in (ours, theirs))
    if (their_rows == their_rows[0]).all():
        return float(not torch.equal(our_rows, their_rows))
    our_values, their_values = map(_sorted_sample, (our_rows, their_rows))
    points = torch.cat([our_values, their_values])
    ours_below = torch.searchsorted(our_values, points, right=True) / len(our_values)
    theirs_below = torch.searchsorted(their_values, points, right=True) / len(their_values)
    # A tiny input has fewer values than the limit is meant for.
    weight = math.sqrt(len(our_values) / (DRAWS * VALUES_A_DRAW))
    return float((ours_below - theirs_below).abs().max()) * weight


def _sorted_sample(rows: Tensor) -> Tensor:
    """Some values of each draw, from places that differ."""
    places = torch.rand(rows.shape).topk(min(VALUES_A_DRAW, rows.size(1))).indices
    return rows.gather(1, places).flatten().sort().values
