"""A ranked run of each entry, beside the three stages of its GPU MODE problem's own evaluator.

That evaluator runs the entry with no sandbox. Our first validation of the task counts, and builds do not.
A folder that is named like one of our tasks is judged as that task, and their side then gets our FP4
`torch._scaled_mm`. It exits 1 if a target is missed, or if their evaluator fails on a problem.
"""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.common import (
    ROOT,
    empty_cache,
    judge,
    parser_with_device,
    passed,
    print_table,
    with_this_checkout,
)
from harness.builds.cache import cache_root

MOST_MEAN_SHARE = 0.25
MOST_SHARE = 0.7
STAGES = ("test", "benchmark", "leaderboard")
# A run that spent more than this share on compiling is done again. Less counts against us.
MOST_COLD_SHARE = 0.2
SCALED_MM = """
from harness.compat.scaled_mm import ScaledMmEmulation
if torch.cuda.get_device_capability() < (10,):
    _emulation = ScaledMmEmulation(torch.device("cuda"), lambda: None)
"""
# Their NVFP4 evaluators import the CuTe DSL only for these exceptions.
DSL_EXCEPTIONS = {"cutlass/cute/nvgpu/common.py": "OpError", "cutlass/_mlir/ir.py": "MLIRError"}
# Less than this is only imports, which their side cannot keep either.
LEAST_BUILD_S = 1


class TheirFailure(Exception):
    """Their evaluator did not pass the entry, so it has no time."""


def is_bundled_task(problem: Path) -> bool:
    return (ROOT / "tasks" / f"{problem.name}.yml").exists()


def lay_out(problem: Path, entry: Path, folder: Path) -> None:
    """Put in a folder what their runner does: the files, and for each stage a file of its cases."""
    top = yaml.safe_load((problem / "task.yml").read_text())
    for file in top["files"]:
        source = entry if file["source"] == "@SUBMISSION@" else problem / file["source"]
        (folder / file["name"]).write_bytes(source.read_bytes())
    if is_bundled_task(problem):
        with (folder / "reference.py").open("a") as reference:
            reference.write(SCALED_MM)
    if is_bundled_task(problem) and not importlib.util.find_spec("cutlass"):
        for name, exception in DSL_EXCEPTIONS.items():
            (folder / name).parent.mkdir(parents=True)
            (folder / name).write_text(f"class {exception}(Exception): pass\n")
    timed = top["benchmarks"][-1:] if top.get("ranking_by", "last") == "last" else top["benchmarks"]
    for stage, cases in zip(STAGES, (top["tests"], timed, timed), strict=True):
        lines = ("; ".join(f"{key}: {value}" for key, value in case.items()) for case in cases)
        (folder / f"{stage}.txt").write_text("".join(f"{line}\n" for line in lines))


def their_stage(folder: Path, stage: str, limit_s: float = 3600) -> float:
    """The seconds that their evaluator takes to pass the entry, or `limit_s` if it is stopped there."""
    with tempfile.TemporaryFile("w+") as results:
        environment = with_this_checkout() | {"POPCORN_FD": str(results.fileno())}
        command, started = [sys.executable, "eval.py", stage, f"{stage}.txt"], time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, pass_fds=[results.fileno()], stdout=sys.stderr
        )
        try:
            process.wait(limit_s)
        except subprocess.TimeoutExpired:
            for member in [(parent := psutil.Process(process.pid)), *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
            return limit_s
        wall_s = time.monotonic() - started
        results.seek(0)
        if "check: pass" not in (said := results.read()).splitlines():
            raise TheirFailure(f"their evaluator did not pass the entry in `{stage}`:\n{said}")
    return wall_s


def side_by_side(
    problem: Path, entry: Path, given: argparse.Namespace
) -> tuple[float, float, dict[str, float]]:
    """Our seconds, theirs, and our run's phases."""
    task = f"--task={problem.name if is_bundled_task(problem) else problem}"
    with empty_cache():
        runs, ours_s = judge(entry, task, device=given.device)
        compiling_s = passed(runs)[0]["phases_s"].get("compiling", 0)
        if compiling_s > MOST_COLD_SHARE * ours_s:
            shutil.rmtree(cache_root() / "validated")
            runs, ours_s = judge(entry, task, device=given.device)
    with tempfile.TemporaryDirectory() as folder:
        lay_out(problem, entry, Path(folder))
        if compiling_s > LEAST_BUILD_S:
            their_stage(Path(folder), "test")
        theirs_s, limit_s = 0.0, given.stop_at * ours_s
        for stage in STAGES:
            theirs_s += their_stage(Path(folder), stage, limit_s - theirs_s) if theirs_s < limit_s else 0
    return ours_s, theirs_s, passed(runs)[0]["phases_s"]


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("pairs", nargs="+", type=Path, metavar="PROBLEM ENTRY")
    parser.add_argument(
        "--stop-at", type=float, default=100, metavar="N", help="stop their stages at N times our time"
    )
    given, rows, shares = parser.parse_args(), [], []
    if len(given.pairs) % 2:
        parser.error("give an entry after each problem's folder")
    for problem, entry in zip(given.pairs[::2], given.pairs[1::2], strict=True):
        try:
            ours_s, theirs_s, phases_s = side_by_side(problem.resolve(), entry.resolve(), given)
        except TheirFailure as failure:
            print(f"{problem.name} is left out: {failure}", flush=True)
            continue
        shares.append(ours_s / theirs_s)
        longest = sorted(phases_s, key=phases_s.__getitem__, reverse=True)[:3]
        where = ", ".join(f"{name} {phases_s[name]:.1f} s" for name in longest)
        over, under = ("over ", "under ") if theirs_s > given.stop_at * ours_s - 0.01 else ("", "")
        figures = [f"{ours_s:.1f} s", f"{over}{theirs_s:.1f} s", f"{under}{shares[-1]:.2f}"]
        rows.append([problem.name, *figures, where])
        print(*rows[-1], sep="; ", file=sys.stderr)
    if not shares:
        return 1
    print(f"{len(os.sched_getaffinity(0))} cores")
    print_table(["Problem", "kernelrank", "Their three stages", "Share", "Our longest phases"], rows)
    mean = statistics.geometric_mean(shares)
    print(f"The geometric mean share is {mean:.2f} (target: {MOST_MEAN_SHARE}, and none over {MOST_SHARE})")
    has_all = 2 * len(shares) == len(given.pairs)
    return int(mean > MOST_MEAN_SHARE or max(shares) > MOST_SHARE or not has_all)


if __name__ == "__main__":
    raise SystemExit(main())
