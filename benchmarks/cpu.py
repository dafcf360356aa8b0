"""How often honest runs on the CPU are ranked by the judge's clock. It exits 1 if over 1 in 20 are."""

import statistics

from benchmarks.common import ROOT, print_table
from harness import Judge

RUNS_A_TASK = 10
MOST_SHARE = 1 / 20


def main() -> int:
    baselines = sorted((ROOT / "submissions").glob("*/baseline.py"))
    with Judge(device="cpu") as judge:
        runs = [judge.run(file.read_text(), task=file.parent.name) for file in baselines * RUNS_A_TASK]
    if failed := next((run for run in runs if not run.scored), None):
        raise SystemExit(f"{failed.task}'s baseline is {failed.verdict}: {failed.reason}")
    marked = sum(any(shape.clock == "judge" for shape in run.benchmarks) for run in runs)
    ratios = [shape.judge_us / shape.worker_us for run in runs for shape in run.benchmarks]
    spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    header = ["Device", "Runs", "Marked J", "The judge's time over the worker's"]
    print_table(header, [[judge.device, str(len(runs)), str(marked), spread]])
    return int(marked > MOST_SHARE * len(runs))


if __name__ == "__main__":
    raise SystemExit(main())
