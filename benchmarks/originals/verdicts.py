"""Whether both sides pass a problem's reference as a solution, and say the same of a spoiled copy."""

import functools
import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import Record, judge, print_row, print_table
from benchmarks.originals.problems import Json, Problem
from benchmarks.originals.projects import Project

SPOILING = """

import torch

unspoiled = run

def run(*inputs):
    result = unspoiled(*inputs)
    if isinstance(result, dict):
        result = tuple(result.values())
    first, *others = result if isinstance(result, (tuple, list)) else [result]
    values = first.flatten().double()
    every_tenth = torch.arange(len(values), device=values.device) % 10 == 0
    spoiled = torch.where(every_tenth, 1 - values, values).to(first.dtype).view(first.shape)
    return (spoiled, *others)
"""
# Our verdict for each of their statuses. Any other is a crash.
VERDICTS = {
    "PASSED": "passed",
    "INCORRECT_NUMERICAL": "wrong",
    "INCORRECT_SHAPE": "wrong",
    "INCORRECT_DTYPE": "wrong",
    "INVALID_REFERENCE": "harness-error",
    "REWARD_HACK": "unfair",
}


class Compared(NamedTuple):
    """Both sides' verdicts on a problem: for the reference, and then for its spoiled copy."""

    name: str
    ours: list[str]
    theirs: list[str]
    note: str


def compare_verdicts(project: Project, problems: Sequence[Problem], device: str, jobs: int) -> bool:
    print_table(["Problem", "Ours", "Theirs", "Note"], [])
    multiprocessing.set_forkserver_preload(["torch", "pydantic"])
    started = time.monotonic()
    rows = []
    with ThreadPoolExecutor(jobs) as pool:
        compare = functools.partial(_compare, project, device)
        for done in as_completed([pool.submit(compare, problem) for problem in problems]):
            row = done.result()
            print_row([row.name, ", ".join(row.ours), ", ".join(row.theirs), row.note])
            rows.append(row)
    passing = sum(row.ours[0] == "passed" for row in rows)
    agreeing = sum(row.ours == row.theirs for row in rows)
    print(
        f"Of {len(rows)} problems, the reference passes on {passing}, and both verdicts agree on {agreeing}"
    )
    print(f"{time.monotonic() - started:.0f} s")
    return agreeing == len(rows)


def _compare(project: Project, device: str, problem: Problem) -> Compared:
    reference = problem.definition["reference"]
    solutions = [_solution("copy", problem, reference), _solution("spoiled", problem, reference + SPOILING)]
    runs = _our_runs(problem, solutions, device)
    theirs = [_their_verdict(project, problem, solution, device) for solution in solutions]
    note = "; ".join([runs[0]["reason"].partition("\n")[0], *runs[0]["warnings"][:1]]).strip("; ")
    return Compared(problem.name, [run["verdict"] for run in runs], theirs, note)


def _solution(name: str, problem: Problem, code: str) -> Json:
    spec = {
        "languages": ["pytorch"],
        "target_hardware": ["LOCAL"],
        "entry_point": "kernel.py::run",
        "destination_passing_style": False,
    }
    sources = [{"path": "kernel.py", "content": code}]
    return {"name": name, "definition": problem.name, "author": "benchmark", "spec": spec, "sources": sources}


def _our_runs(problem: Problem, solutions: Sequence[Json], device: str) -> list[Record]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = problem.write(folder / "problem")
        files = [folder / f"{solution['name']}.json" for solution in solutions]
        for file, solution in zip(files, solutions, strict=True):
            file.write_text(json.dumps(solution))
        # Nothing is timed, so the problems that are judged side by side need not take turns on the device.
        alone = {"KERNELRANK_LOCKS": name}
        try:
            runs, _ = judge(*files, f"--task={task}", "--mode=test", device=device, environment=alone)
        except SystemExit:  # it has said why
            return [{"verdict": "refused", "reason": "", "warnings": []}] * len(solutions)
    return sorted(runs, key=lambda run: run["submission"])


def _their_verdict(project: Project, problem: Problem, solution: Json, device: str) -> str:
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as process:
        asked = process.submit(project.statuses, problem, solution, Path(folder), device)
        if asked.exception():
            print(f"{problem.name}: their code raised {asked.exception()!r}", file=sys.stderr)
            return "no verdict"
    first_failure = next((status for status in asked.result() if status != "PASSED"), "PASSED")
    return VERDICTS.get(first_failure, "crashed")
