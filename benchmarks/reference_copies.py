"""A copy of the reference as the entry, on KernelBench problems that a seed chooses evenly from the levels.

Each must pass, with a speed-up near 1 unless the host's work counts in its time. With `--beside`, their
package must be importable, and we may take a third of its time. It exits 1 if a target is missed.
"""

import importlib
import itertools
import random
import runpy
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import torch

from benchmarks.common import (
    Record,
    empty_cache,
    judge,
    parser_with_device,
    print_phases,
    print_row,
    print_table,
)
from harness.formats.kernelbench import problem_files

MOST_CHANGE = 0.03
MOST_SHARE = 1 / 3


def choose(problems: Sequence[Path], count: int, seed: int) -> list[Path]:
    """One from each level in turn. A larger count only adds to the choice."""
    draw = random.Random(seed)
    levels = [[*files] for _, files in itertools.groupby(problems, key=lambda file: file.parent)]
    turns = itertools.zip_longest(*(draw.sample(files, len(files)) for files in levels))
    return [file for turn in turns for file in turn if file][:count]


def copy_of(problem: Path) -> str:
    return f"{problem.read_text()}\nModelNew = Model\n"


def judge_copies(problems: Sequence[Path], device: str) -> tuple[list[Record], float]:
    """Each problem's run, and the seconds for one `suite` of them all, from an empty cache."""
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        for problem in problems:
            level, number = problem.parent.name.removeprefix("level"), problem.name.partition("_")[0]
            Path(folder, f"level_{level}_problem_{number}_sample_0_kernel.py").write_text(copy_of(problem))
        lines, wall_s = judge(problems[0].parents[1], folder, device=device, verb="suite")
    runs = {run["task"]: run for run in lines[:-1]}
    return [runs[problem.stem] for problem in problems], wall_s


def input_gib(problem: Path) -> float:
    with torch.device("meta"):
        inputs = runpy.run_path(str(problem))["get_inputs"]()
    return sum(it.nbytes for it in inputs if isinstance(it, torch.Tensor)) / 2**30


def outcome(run: Record) -> tuple[list[str], bool]:
    """The end of a run's row, and whether it meets the targets."""
    if not run["speedup"]:
        why = run["reason"] or "; ".join(run["diagnoses"]) or "no speed-up"
        return [run["verdict"], "", why.splitlines()[0]], False
    with_host = any(timed["host_counted"] or timed["clock"] == "judge" for timed in run["benchmarks"])
    row = [run["verdict"], f"{run['speedup']:.3f}", "the host's work counts" if with_host else ""]
    return row, with_host or abs(run["speedup"] - 1) <= MOST_CHANGE


def their_seconds(problem: Path) -> float:
    """With their usual five checks and 100 timed calls. This process imports their package only once."""
    evaluate = importlib.import_module("kernelbench.eval").eval_kernel_against_ref
    torch.cuda.synchronize()
    started = time.monotonic()
    with redirect_stdout(sys.stderr):
        result = evaluate(
            problem.read_text(),
            copy_of(problem),
            num_correct_trials=5,
            num_perf_trials=100,
            measure_performance=True,
        )
    wall_s = time.monotonic() - started
    if not (result and result.correctness):
        print(f"Their evaluator does not pass {problem.stem}: {result!s:.300}")
    return wall_s


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("problems", nargs="+", type=Path, metavar="LEVEL")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--beside", type=int, default=0, metavar="N", help="also time their evaluator, on the first N"
    )
    given = parser.parse_args()
    found = [file for level in given.problems for file in problem_files(level.resolve())]
    if not (chosen := choose(found, given.count, given.seed)):
        parser.error("these folders hold no KernelBench problem")
    met, walls_s = [], []
    for problems in filter(None, (chosen[: given.beside], chosen[given.beside :])):
        runs, wall_s = judge_copies(problems, given.device)
        print_table(["Problem", "Inputs", "Verdict", "Speed-up", "Note"], [])
        for problem, run in zip(problems, runs, strict=True):
            row, good = outcome(run)
            print_row([f"{problem.parent.name}/{problem.stem}", f"{input_gib(problem):.2f} GiB", *row])
            met.append(good)
        print(f"{len(problems)} problems in {wall_s:.1f} s")
        print_phases(runs)
        walls_s.append(wall_s)
    print(f"{sum(met)} of {len(met)} meet the targets", flush=True)
    if given.beside:
        theirs_s = [round(their_seconds(problem), 1) for problem in chosen[: given.beside]]
        share = walls_s[0] / sum(theirs_s)
        print(f"Their evaluator: {theirs_s}, {sum(theirs_s):.1f} s in all. Ours is {share:.2f} of that")
        met.append(share <= MOST_SHARE)
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
