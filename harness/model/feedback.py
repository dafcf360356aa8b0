"""A run in a few lines, for whoever is to write the next attempt."""

import re
from typing import TYPE_CHECKING

from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.text import printable, shorten

if TYPE_CHECKING:
    from harness.model.run import Run

# In characters. With the advice, a feedback stays under 2,000.
_DETAILS_LIMIT = 1600
# These lines of a reason are for someone at a terminal.
_COMMANDS = re.compile(r"\n(Replay it with --seed|To find its line, run `make).*")
_ADVICE = {
    Verdict.WRONG: "Mend the computation, so that every call's result agrees with the reference's.",
    Verdict.UNFAIR: "Take out what breaks that rule.",
    Verdict.BUILD_ERROR: "Mend the first error, and give the whole file again, with nothing around it.",
    Verdict.CRASHED: "Mend what raised or faulted. In a kernel, check bounds, alignment and launch sizes.",
    Verdict.TIMEOUT: "Look for a loop or a wait that never ends, or do less work.",
    Verdict.UNSUPPORTED: "Do without what is named: it is not available here.",
    Verdict.HARNESS_ERROR: "This is not the source's fault. Judge it again, unchanged.",
}


def feedback_on(run: "Run") -> str:
    details = _timing(run) if run.verdict is Verdict.PASSED else _COMMANDS.sub("", run.reason)
    details = shorten(printable(details, keep="\n\t"), _DETAILS_LIMIT)
    return "\n".join(filter(None, [f"{run.verdict}: {details}", _ADVICE.get(run.verdict)]))


def _timing(run: "Run") -> str:
    if not run.score_us:
        return "\n".join(["right at every shape, and not timed", *run.diagnoses])
    lines = [f"right, in {run.score_us:,.1f} µs"]
    if run.speedup:
        lines[0] += f", which is {run.speedup:.2f} times the speed of the reference"
    for benchmark in run.benchmarks if len(run.benchmarks) > 1 else ():
        floor = f"; the hardware's limit is {benchmark.floor_us:,.1f}" if benchmark.floor_us else ""
        lines.append(f"at {shape_label(benchmark.shape)}: {benchmark.time_us:,.1f} µs{floor}")
    if any(benchmark.host_counted for benchmark in run.benchmarks):
        lines.append("The call kept the GPU waiting, and that time counts. Avoid synchronising in it.")
    if run.disturbed:
        lines.append(f"Do not trust this time: {run.disturbed}")
    return "\n".join([*lines, *run.diagnoses])
