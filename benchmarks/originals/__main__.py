"""Holds our inputs or verdicts against those of SOL-ExecBench or flashinfer-bench, problem by problem.

CHECKOUT is a clone of either project, whose code is imported and run. Each PROBLEM is a folder with a
definition.json, or a definition under flashinfer-trace's definitions/. It exits 1 if the two disagree.
"""

import random
from pathlib import Path

from benchmarks.common import parser_with_device
from benchmarks.originals.inputs import compare_inputs
from benchmarks.originals.problems import read_problem
from benchmarks.originals.projects import project_at
from benchmarks.originals.verdicts import compare_verdicts


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("part", choices=["inputs", "verdicts"])
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    parser.add_argument("problems", type=Path, nargs="+", metavar="PROBLEM")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, help="only this many problems, which the seed chooses")
    parser.add_argument("--workloads", type=int, help="only this many of each problem's, likewise")
    parser.add_argument("--jobs", type=int, default=1, help="problems to judge side by side")
    given = parser.parse_args()
    project = project_at(given.checkout.resolve())
    draw = random.Random(given.seed)
    paths = draw.sample(sorted(given.problems), len(given.problems))[: given.count]
    problems = [read_problem(path.resolve(), given.workloads, draw) for path in paths]
    if given.part == "inputs":
        return int(not compare_inputs(project, problems, given.seed))
    return int(not compare_verdicts(project, problems, given.device, given.jobs))


if __name__ == "__main__":
    raise SystemExit(main())
