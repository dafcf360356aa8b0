"""A ranked run of each entry, beside the three stages of its GPU MODE problem's own evaluator.

That evaluator runs the entry with no sandbox. A run that has to fill a cache is done again.
A folder that is named like one of our tasks is judged as that task, and their side then gets our FP4
`torch._scaled_mm`. It exits 1 if a target is missed.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.common import ROOT, judge, parser_with_device, passed, print_table, with_this_checkout

MOST_MEAN_SHARE = 0.6
STAGES = ("test", "benchmark", "leaderboard")
# Any less stays in our time, which is then a little too long.
MOST_COLD_SHARE = 0.2
SCALED_MM = """
from harness.compat.scaled_mm import ScaledMmEmulation
if torch.cuda.get_device_capability() < (10,):
    _emulation = ScaledMmEmulation(torch.device("cuda"), lambda: None)
"""


def lay_out(problem: Path, entry: Path, folder: Path) -> None:
    """Put in a folder what their runner does: the files, and for each stage a file of its cases."""
    top = yaml.safe_load((problem / "task.yml").read_text())
    for file in top["files"]:
        source = entry if file["source"] == "@SUBMISSION@" else problem / file["source"]
        (folder / file["name"]).write_bytes(source.read_bytes())
    timed = top["benchmarks"][-1:] if top.get("ranking_by", "last") == "last" else top["benchmarks"]
    for stage, cases in zip(STAGES, (top["tests"], timed, timed), strict=True):
        lines = ("; ".join(f"{key}: {value}" for key, value in case.items()) for case in cases)
        (folder / f"{stage}.txt").write_text("".join(f"{line}\n" for line in lines))


def their_stage(folder: Path, stage: str) -> float:
    """The seconds that their evaluator takes to pass the entry."""
    with tempfile.TemporaryFile("w+") as results:
        environment = with_this_checkout() | {"POPCORN_FD": str(results.fileno())}
        command, started = [sys.executable, "eval.py", stage, f"{stage}.txt"], time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, pass_fds=[results.fileno()], stdout=sys.stderr)
        wall_s = time.monotonic() - started
        results.seek(0)
        if "check: pass" not in (said := results.read()).splitlines():
            raise SystemExit(f"their evaluator did not pass the entry in `{stage}`:\n{said}")
    return wall_s


def side_by_side(problem: Path, entry: Path, device: str) -> tuple[float, float, dict[str, float]]:
    """Our seconds, theirs, and our run's phases."""
    is_ours = (ROOT / "tasks" / f"{problem.name}.yml").exists()
    task = f"--task={problem.name if is_ours else problem}"
    runs, ours_s = judge(entry, task, device=device)
    first = passed(runs)[0]["phases_s"]
    if first.get("validation", 0) + first.get("compiling", 0) > MOST_COLD_SHARE * ours_s:
        runs, ours_s = judge(entry, task, device=device)
    with tempfile.TemporaryDirectory() as folder:
        lay_out(problem, entry, Path(folder))
        if is_ours:
            with Path(folder, "reference.py").open("a") as reference:
                reference.write(SCALED_MM)
        if re.search(r"cpp_extension|triton|cutlass|compile", entry.read_text()):
            their_stage(Path(folder), "test")
        theirs_s = sum(their_stage(Path(folder), stage) for stage in STAGES)
    return ours_s, theirs_s, passed(runs)[0]["phases_s"]


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("pairs", nargs="+", type=Path, metavar="PROBLEM ENTRY")
    given, rows, shares = parser.parse_args(), [], []
    if len(given.pairs) % 2:
        parser.error("give an entry after each problem's folder")
    for problem, entry in zip(given.pairs[::2], given.pairs[1::2], strict=True):
        ours_s, theirs_s, phases_s = side_by_side(problem.resolve(), entry.resolve(), given.device)
        shares.append(ours_s / theirs_s)
        longest = sorted(phases_s, key=phases_s.__getitem__, reverse=True)[:3]
        where = ", ".join(f"{name} {phases_s[name]:.1f} s" for name in longest)
        rows.append([problem.name, f"{ours_s:.1f} s", f"{theirs_s:.1f} s", f"{shares[-1]:.2f}", where])
        print(*rows[-1], sep="; ", file=sys.stderr)
    print(f"{len(os.sched_getaffinity(0))} cores")
    print_table(["Problem", "kernelrank", "Their three stages", "Share", "Our longest phases"], rows)
    mean = statistics.geometric_mean(shares)
    print(f"The geometric mean share is {mean:.2f} (target: {MOST_MEAN_SHARE}, and none over 1)")
    return int(mean > MOST_MEAN_SHARE or max(shares) > 1)


if __name__ == "__main__":
    raise SystemExit(main())
