"""What a failure's error text says is read once, and kept however its reason is reworded."""

import io
import pickle

import pytest
from rich.console import Console

from harness.compat.notes import Notes
from harness.launch.compile_only import BuildTarget, compile_only
from harness.launch.error_text import reported_failure
from harness.launch.process import blame_missing_feature
from harness.model.job import Options
from harness.model.verdict import Failure, FailureDetails, Verdict
from harness.tools.profiling.sanitize import Sanitized
from harness.views.profiles import show_sanitized
from tests.support import entry

ERROR = "ValueError: too many values to unpack (expected 3)"
TRACEBACK = f'Traceback (most recent call last):\n  File "submission.py", line 2\n{ERROR}'
LOG_TAIL = "; its log ends:\nAborted"


def test_details_survive_rewording_and_pickling():
    failure = reported_failure(Verdict.CRASHED, {"reason": TRACEBACK}).with_reason("in other words")
    failure = pickle.loads(pickle.dumps(failure))
    assert failure.summary == ERROR
    assert failure.details.unpacked_count == 3


def test_a_missing_feature_keeps_the_failure_that_followed():
    notes = Notes()
    notes.refuse("it uses tcgen05")
    failure = blame_missing_feature(reported_failure(Verdict.CRASHED, {"reason": TRACEBACK}), notes)
    assert failure.summary == "it uses tcgen05."
    assert failure.details.obstacle.text == "it uses tcgen05"
    assert failure.details.consequence == TRACEBACK


def test_a_crash_that_mentions_a_feature_has_no_obstacle():
    assert not reported_failure(Verdict.CRASHED, {"reason": "RuntimeError: tcgen05"}).details.obstacle


@pytest.mark.parametrize(
    ("failure", "line"),
    [
        (reported_failure(Verdict.CRASHED, {"reason": TRACEBACK}), ERROR),
        (
            Failure(Verdict.CRASHED, f"it died{LOG_TAIL}", details=FailureDetails(log_tail=LOG_TAIL)),
            "it died",
        ),
    ],
)
def test_the_sanitizer_says_in_one_line_how_the_entry_ended(failure, line):
    console = Console(file=io.StringIO(), width=200)
    show_sanitized(console, "entry", "entry.py", "memcheck", Sanitized(None, failure, 1, [], "", 1), None)
    assert f"It ended as crashed: {line}\n" in console.file.getvalue()


@pytest.mark.parametrize(
    ("error", "phrase"),
    [
        ("type fp8e4nv not supported in this architecture", "fp8e4nv"),
        ("No CUDA GPUs are available", "No CUDA GPUs"),
    ],
)
def test_a_build_with_no_gpu_that_compiles_nothing_says_what_stopped_it(cpu, error, phrase):
    submission = cpu.submission(entry(f"raise ValueError({error!r})"))
    compiled = compile_only(cpu.launcher, submission, Options(), BuildTarget(None), print)
    assert compiled.verdict == "unsupported" and phrase in compiled.reason, compiled.reason
