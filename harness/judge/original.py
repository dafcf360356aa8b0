"""How a run would fare by its problem's own values and tolerance, and nothing more."""

import dataclasses

from harness.common.locks import Progress
from harness.judge.judge import DeviceJudge
from harness.judge.speedup import with_speedup
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission


def with_original(
    judge: DeviceJudge, submission: Submission, options: Options, run: Run, progress: Progress
) -> Run:
    """Add the original verdict and speed-up to a run that our further checks ended before it showed them."""
    if run.original_verdict is not None or not options.with_original:
        return run
    options = dataclasses.replace(options, original=True, min_own_share=None)

    def say(step: str) -> None:
        progress(f"by the original check: {step}")

    second = with_speedup(judge, submission, options, judge.judge(submission, options, say)[0], say)
    return dataclasses.replace(
        run, original_verdict=second.verdict, original_speedup=second.speedup, baseline=second.baseline
    )
