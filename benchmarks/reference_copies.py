"""A copy of the reference as the entry, on KernelBench problems that a seed chooses evenly from the levels.

Each must pass, with a speed-up near 1 unless the host's work counts in its time. If not, it exits 1.
"""

import itertools
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import judge, parser_with_device, print_row, print_table
from harness.formats.kernelbench import problem_files

MOST_CHANGE = 0.03


def choose(problems: Sequence[Path], count: int, seed: int) -> list[Path]:
    """One from each level in turn. A larger count only adds to the choice."""
    draw = random.Random(seed)
    levels = [[*files] for _, files in itertools.groupby(problems, key=lambda file: file.parent)]
    turns = itertools.zip_longest(*(draw.sample(files, len(files)) for files in levels))
    return [file for turn in turns for file in turn if file][:count]


def judge_copy(problem: Path, device: str) -> tuple[list[str], bool]:
    """A problem's row, and whether it meets the targets."""
    with tempfile.TemporaryDirectory() as folder:
        (entry := Path(folder, "reference_copy.py")).write_text(f"{problem.read_text()}\nModelNew = Model\n")
        [run], wall_s = judge(entry, f"--task={problem}", device=device)
    start = [f"{problem.parent.name}/{problem.stem}", f"{wall_s:.1f} s", run["verdict"]]
    if not run["speedup"]:
        return [*start, "", (run["reason"] or "no speed-up").splitlines()[0]], False
    with_host = any(timed["host_counted"] or timed["clock"] == "judge" for timed in run["benchmarks"])
    row = [*start, f"{run['speedup']:.3f}", "the host's work counts" if with_host else ""]
    return row, with_host or abs(run["speedup"] - 1) <= MOST_CHANGE


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("problems", nargs="+", type=Path, metavar="LEVEL")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    found = [file for level in given.problems for file in problem_files(level.resolve())]
    if not (chosen := choose(found, given.count, given.seed)):
        parser.error("these folders hold no KernelBench problem")
    print_table(["Problem", "Wall time", "Verdict", "Speed-up", "Note"], [])
    met = []
    for problem in chosen:
        row, good = judge_copy(problem, given.device)
        print_row(row)
        met.append(good)
    print(f"{sum(met)} of {len(met)} meet the targets")
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
