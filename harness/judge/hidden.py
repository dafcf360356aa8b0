"""Checking an entry at a task's `hidden_tests`, and telling nothing but whether it passed."""

import dataclasses

from harness.common.locks import Progress
from harness.judge.judge import DeviceJudge
from harness.model.cause import Cause
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.submission import Submission
from harness.model.task import Shapes
from harness.model.verdict import Failure, Verdict

# One verdict for every way of failing, since the entry could choose the way to spell out a shape.
_FAILED = "it fails at one of the task's hidden shapes; which one, and how, is not told"
_NOT_CHECKED = "the hidden shapes could not be checked; an organiser can see why by trying each with --shape"


def judge_with_hidden_tests(
    judge: DeviceJudge, submission: Submission, options: Options, progress: Progress
) -> tuple[Run, Attachments]:
    """Judge an entry. One that is to be ranked and has passed is then checked in a second, silent run."""
    run, attachments = judge.judge(submission, options, progress)
    hidden = submission.task.hidden_tests.get(judge.device.kind)
    is_for_ranking = run.mode == "leaderboard" and not (run.custom_shape or run.original)
    if not (hidden and run.verdict is Verdict.PASSED and is_for_ranking):
        return run, attachments
    # No entry can have this name. So it gets a build cache of its own, which no visible run can read.
    apart = dataclasses.replace(submission, name=f"{submission.name}\0hidden")
    checks = dataclasses.replace(options, mode="test", given_shapes=Shapes(hidden, ()))
    verdict = judge.judge(apart, checks, lambda step: progress("hidden tests"))[0].verdict
    if verdict is Verdict.PASSED:
        return run, attachments
    failure = Failure(Verdict.WRONG, _FAILED, Cause.HIDDEN_TEST)
    if verdict is Verdict.HARNESS_ERROR:
        failure = Failure(verdict, _NOT_CHECKED)
    failed = dataclasses.replace(
        run, verdict=failure.verdict, reason=failure.reason, cause=failure.cause.value, score_us=None
    )
    return failed, attachments
