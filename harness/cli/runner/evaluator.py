"""Judging `submission.py` in the runner's folder, through the service that everything else uses."""

import base64
import dataclasses
import io
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rich.console import Console

from harness.cli.runner.protocol import CHECK_FAILED, MODES, WRONG_CALL, Exit, Results, RunnerCase, read_cases
from harness.common.errors import MachineError
from harness.common.text import printable
from harness.formats.competition import PACKAGE
from harness.formats.gpumode import problem_task
from harness.model.competition import Competition
from harness.model.events import Step
from harness.model.job import LONGEST_LIMIT_S, Devices, Options
from harness.model.run import Attachments, Benchmark, Run
from harness.model.task import Shapes
from harness.model.task_version import TaskVersion
from harness.model.verdict import Verdict
from harness.service import tools
from harness.service.service import Service
from harness.store.store import Store
from harness.submission.read import read_submission
from harness.views.profiles import show_kernels

# For all errors together. Their runner reads the pipe only after we exit, so more could fill it and block us.
_TEXT_BYTES = 24_000
# Nsight Compute sets it for the program that it watches.
_NCU_VARIABLE = "NV_NSIGHT_INJECTION_PORT_BASE"
_FOLDER_LIMIT_BYTES = 256 << 20
# One case after another would only fail alike, or take as long again each.
_OF_ALL_CASES = (Verdict.BUILD_ERROR, Verdict.TIMEOUT, Verdict.UNSUPPORTED)
# The keys under a case's number.
_Outcome = dict[str, object]


def evaluate(argv: Sequence[str]) -> int:
    """Answer `eval.py MODE CASES_FILE`, and return the exit code that their runner expects."""
    results = Results()
    if len(argv) != 2:
        raise Exit(WRONG_CALL, f"with POPCORN_FD set, the call is `eval.py {'|'.join(MODES)} CASES_FILE`")
    mode = argv[0]
    cases_file = Path(argv[1])
    cases = read_cases(cases_file)
    section = "test" if mode == "test" else "benchmark"
    with (
        tempfile.TemporaryDirectory() as out,
        closing(_Evaluator(mode, cases, cases_file, Path(out))) as evaluator,
    ):
        results.say(f"{section}-count", len(cases))
        outcomes = evaluator.profile(cases) if mode == "profile" else evaluator.judge(cases)
    error_count = sum("error" in outcome for outcome in outcomes)
    bytes_an_error = _TEXT_BYTES // max(1, error_count)
    for number, (case, outcome) in enumerate(zip(cases, outcomes, strict=True)):
        if "error" in outcome:
            outcome = outcome | {"error": _cut(str(outcome["error"]), bytes_an_error)}
        for key, value in {"spec": case.spec, **outcome}.items():
            results.say(f"{section}.{number}.{key}", value)
    results.say("check", "fail" if error_count else "pass")
    return CHECK_FAILED if error_count else 0


class _Evaluator:
    """Judges or profiles the `submission.py` of the current folder, at the runner's cases."""

    def __init__(self, mode: str, cases: Sequence[RunnerCase], cases_file: Path, out: Path) -> None:
        folder = Path.cwd()
        for name in ("submission.py", "reference.py"):
            if not (folder / name).is_file():
                raise Exit(WRONG_CALL, f"there is no {name} in this folder")
        seeded = Shapes(tuple({**case.shape, "seed": case.seeds} for case in cases), ())
        task = problem_task("problem", folder, _problem_files(folder, cases_file), seeded)
        # Their runner knows the problem's time limit, does not say it, and ends us when it has passed.
        task = dataclasses.replace(task, run_limit_s=LONGEST_LIMIT_S, build_limit_s=LONGEST_LIMIT_S)
        competition = Competition(
            folder, {task.name: task}, {task.name: TaskVersion({"cuda": "", "cpu": ""})}
        )
        # The files beside it are all the task's, so it has no helpers.
        submission = read_submission(folder / "submission.py", competition)
        # Everyone's file has the same name, and must not have the same build cache.
        self._submission = dataclasses.replace(submission, name=submission.sha256[:16])
        self._service = Service(competition, Store(out), Devices(), _note)
        self._timed = mode != "test"
        self.close = self._service.close

    def judge(self, cases: Sequence[RunnerCase]) -> list[_Outcome]:
        """Judge all cases in one run. If that finds a fault, each case gets a run of its own."""
        run, kept = self._run(cases)
        if run.verdict is Verdict.PASSED:
            if not self._timed:
                return [{"status": "pass"}] * len(cases)
            return [_times(b, samples, run) for b, samples in zip(run.benchmarks, kept.samples, strict=True)]
        # Our flags would help no one here, since this protocol has no way to give them.
        failure = _failed(run.verdict, run.reason_without_hints)
        if len(cases) > 1 and run.verdict not in _OF_ALL_CASES:
            alone = [outcome for case in cases for outcome in self.judge([case])]
            if any("error" in outcome for outcome in alone):
                return alone
        return [failure] * len(cases)

    def profile(self, cases: Sequence[RunnerCase]) -> list[_Outcome]:
        options = Options(
            "benchmark", is_trusted=True, given_shapes=Shapes((), tuple(case.shape for case in cases))
        )
        if _NCU_VARIABLE in os.environ and self._service.executor.kind == "cuda":
            failure = tools.call_for_outer_ncu(self._service, self._submission, options)
            return [_failed(failure.verdict, failure.reason) if failure else {"report": ""}] * len(cases)
        profile = tools.profile(self._service, self._submission, options, ncu=False)
        if profile.failure:
            return [_failed(profile.failure.verdict, profile.failure.reason)] * len(cases)
        outcomes: list[_Outcome] = []
        for shape in profile.shapes:
            text = io.StringIO()
            console = Console(file=text, width=140, color_system=None)
            executor = self._service.executor
            show_kernels(console, self._submission, executor.model, executor.kind, [shape], None)
            outcomes.append({"report": base64.b64encode(text.getvalue().encode(), b"+*").decode()})
        return outcomes

    def _run(self, cases: Sequence[RunnerCase]) -> tuple[Run, Attachments]:
        listed = tuple(case.shape for case in cases)
        if self._timed:
            options = Options("benchmark", is_trusted=True, given_shapes=Shapes((), listed))
        else:
            options = Options("test", is_trusted=True, given_shapes=Shapes(listed, ()))
        [recorded] = self._service.judge([self._submission], options)
        print(printable(recorded.attachments.log, keep="\n\t"), end="")
        for warning in recorded.run.warnings:
            _note(warning)
        if recorded.run.has_disturbed_time:  # this protocol has no way to mark a time
            raise MachineError(f"no time is given, since every try was disturbed: {recorded.run.disturbed}")
        return recorded.run, recorded.attachments


def _note(event: Step | str) -> None:
    if isinstance(event, str):
        print(f"kernelrank: {printable(event)}", file=sys.stderr)


def _problem_files(folder: Path, cases_file: Path) -> dict[str, bytes]:
    """Read all that is here, but for the entry, the cases, and any installation of Python or kernelrank."""
    others = {folder / "submission.py", folder / "eval.py", cases_file.absolute(), PACKAGE}

    def is_wanted(path: Path) -> bool:
        if path.name.startswith((".", "__pycache__")) or path in others:
            return False
        return not (path / "pyvenv.cfg").exists()

    files = {}
    total_bytes = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in sorted(folders) if is_wanted(Path(parent, name))]
        for name in sorted(names):
            file = Path(parent, name)
            if not (is_wanted(file) and file.is_file()):
                continue
            total_bytes += file.stat().st_size
            if total_bytes > _FOLDER_LIMIT_BYTES:
                limit_mb = _FOLDER_LIMIT_BYTES >> 20
                raise Exit(WRONG_CALL, f"this folder holds over {limit_mb} MB; keep to the problem's files")
            files[str(file.relative_to(folder))] = file.read_bytes()
    return files


def _cut(text: str, most_bytes: int) -> str:
    """Keep both ends of a text, since a traceback has its cause last."""
    content = printable(text).encode()
    if len(content) > most_bytes:
        half = most_bytes // 2
        content = content[:half] + b" ... " + content[-half:]
    return content.decode(errors="ignore")


def _failed(verdict: Verdict, reason: str) -> _Outcome:
    if verdict is Verdict.HARNESS_ERROR:  # `check: fail` would blame the entry
        raise MachineError(reason)
    return {"status": "fail", "error": f"{verdict}: {reason}"}


def _times(benchmark: Benchmark, samples: dict[str, list[float]], run: Run) -> _Outcome:
    """A shape's figures in nanoseconds. `mean` is the time that we rank, since it is the one that they do."""
    if benchmark.clock == "judge":
        times_us = samples["rounds_us"]
    else:
        times_us = [max(0.0, time_us - run.event_pair_us) for time_us in samples["time_us"]]
    deviation = statistics.stdev(times_us) if len(times_us) > 1 else 0.0
    figures_us = {
        "mean": benchmark.time_us,
        "std": deviation,
        "err": deviation / len(times_us) ** 0.5,
        "best": min(*times_us, benchmark.time_us),
        "worst": max(*times_us, benchmark.time_us),
    }
    return {"runs": len(times_us)} | {key: round(time_us * 1000, 1) for key, time_us in figures_us.items()}
