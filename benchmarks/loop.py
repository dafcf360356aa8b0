"""`watch`: the time from a save to its verdict. `compare`: its false alarms, and whether it finds 3%.

With no argument it does both. It exits 1 if a target is missed.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common import ROOT, passed, run_parts
from benchmarks.edit import waits_under_watch
from harness.model.job import Devices, Options
from harness.model.submission import Submission
from harness.ranking.comparison import CANNOT_TELL, SLOWER, Difference, differences
from harness.service.compare import compare as compare_in_turns
from harness.service.service import Service
from harness.submission.read import submission_from_text

SOURCE = (ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py").read_text()
SAVES = 6
SELF_COMPARISONS = 20
SLOWED_COMPARISONS = 3
SLOW_DOWN = 0.03
# Both sides launch the spinning kernel, so that they differ by its cycles alone.
SPINNING = """
kernel = custom_kernel
def custom_kernel(data):
    result = kernel(data)
    torch.cuda._sleep(100 + {cycles}.get(data[0].shape[1] * 2, 0))
    return result
"""


def watch(folder: Path) -> bool:
    (entry := folder / "entry.py").write_text(SOURCE)
    waits_s = waits_under_watch(entry, [f"{SOURCE}# {number}\n" for number in range(SAVES)], "cuda")
    print(f"From a save to its verdict: {waits_s} s (target: 3)", flush=True)
    return max(waits_s) <= 3


def compare(folder: Path) -> bool:
    service, _ = Service.open(ROOT, folder, None, None, Devices("cuda"), lambda event: None)

    def submission(source: str) -> Submission:
        return submission_from_text(source, service.competition, None, "entry", "")

    with closing(service):

        def compared(a: Submission, b: Submission) -> list[Difference]:
            started = time.monotonic()
            a_runs, b_runs = compare_in_turns(service, (a, b), Options("benchmark"), None)
            passed([run.to_json() for run in (*a_runs, *b_runs)])
            found = differences(a_runs, b_runs)
            answers = "; ".join(f"{d.ratio - 1:+.1%} ±{d.high / d.ratio - 1:.1%} {d.answer}" for d in found)
            print(f"{len(a_runs)} rounds in {time.monotonic() - started:.0f} s: {answers}", flush=True)
            return found

        plain, quick = submission(SOURCE), submission(SOURCE + SPINNING.format(cycles={}))
        [run] = (recorded.run for recorded in service.judge([quick], Options()))
        passed([run.to_json()])
        cycles = {
            b.shape["k"]: round(SLOW_DOWN * b.time_us * run.conditions[1]["sm_mhz"]) for b in run.benchmarks
        }
        slow = submission(SOURCE + SPINNING.format(cycles=cycles))
        found = sum(compared(quick, slow)[-1].answer == SLOWER for _ in range(SLOWED_COMPARISONS))
        calm = sum(
            {d.answer for d in compared(plain, plain)} == {CANNOT_TELL} for _ in range(SELF_COMPARISONS)
        )
    print(f"A slow-down of {SLOW_DOWN:.0%} was found in {found} of {SLOWED_COMPARISONS}")
    print(f"Against itself, it could not tell at any shape in {calm} of {SELF_COMPARISONS} (target: 19)")
    return found == SLOWED_COMPARISONS and calm >= SELF_COMPARISONS - 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(run_parts([watch, compare], Path(scratch), __doc__))
