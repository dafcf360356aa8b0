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

from harness.cli.runner.protocol import CHECK_FAILED, MODES, WRONG_CALL, Case, Exit, Results, read_cases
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
_ROOM_BYTES = 256 << 20
# One case after another would only fail alike, or take as long again each.
_OF_ALL_CASES = (Verdict.BUILD_ERROR, Verdict.TIMEOUT, Verdict.UNSUPPORTED)
# The keys under a case's number.
_Outcome = dict[str, object]


def evaluate(argv: Sequence[str]) -> int:
    """Answer `eval.py MODE CASES_FILE`, and return the exit code that their runner expects."""
    results = Results()
    if len(argv) != 2:
        raise Exit(WRONG_CALL, f"with POPCORN_FD set, the call is `eval.py {'|'.join(MODES)} CASES_FILE`")
    mode, cases = argv[0], read_cases(Path(argv[1]))
    section = "test" if mode == "test" else "benchmark"
    with (
        tempfile.TemporaryDirectory() as out,
        closing(_Evaluator(mode, cases, Path(argv[1]), Path(out))) as evaluator,
    ):
        results.say(f"{section}-count", len(cases))
        outcomes = evaluator.profile(cases) if mode == "profile" else evaluator.judge(cases)
    room_bytes = _TEXT_BYTES // max(1, sum("error" in outcome for outcome in outcomes))
    for number, (case, outcome) in enumerate(zip(cases, outcomes, strict=True)):
        if "error" in outcome:
            outcome = outcome | {"error": _cut(str(outcome["error"]), room_bytes)}
        for key, value in {"spec": case.spec, **outcome}.items():
            results.say(f"{section}.{number}.{key}", value)
    failed = any("error" in outcome for outcome in outcomes)
    results.say("check", "fail" if failed else "pass")
    return CHECK_FAILED if failed else 0


class _Evaluator:
    def __init__(self, mode: str, cases: Sequence[Case], cases_file: Path, out: Path) -> None:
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
        entry = read_submission(folder / "submission.py", competition)
        # Everyone's file has the same name, and must not have the same build cache.
        self._entry = dataclasses.replace(entry, name=entry.sha256[:16])
        self._service = Service(competition, Store(out), Devices(), _note)
        self._timed = mode != "test"
        self.close = self._service.close

    def judge(self, cases: Sequence[Case]) -> list[_Outcome]:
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

    def profile(self, cases: Sequence[Case]) -> list[_Outcome]:
        options = Options("benchmark", given_shapes=Shapes((), tuple(case.shape for case in cases)))
        if _NCU_VARIABLE in os.environ and self._service.executor.kind == "cuda":
            failure = tools.call_for_outer_ncu(self._service, self._entry, options)
            return [_failed(failure.verdict, failure.reason) if failure else {"report": ""}] * len(cases)
        profile = tools.profile(self._service, self._entry, options, ncu=False)
        if profile.failure:
            return [_failed(profile.failure.verdict, profile.failure.reason)] * len(cases)
        outcomes: list[_Outcome] = []
        for shape in profile.shapes:
            text = io.StringIO()
            console, device = Console(file=text, width=140, color_system=None), self._service.executor
            show_kernels(console, self._entry, device.model, device.kind, [shape], None)
            outcomes.append({"report": base64.b64encode(text.getvalue().encode(), b"+*").decode()})
        return outcomes

    def _run(self, cases: Sequence[Case]) -> tuple[Run, Attachments]:
        listed, stage = tuple(case.shape for case in cases), "benchmark" if self._timed else "test"
        shapes = Shapes((), listed) if self._timed else Shapes(listed, ())
        [recorded] = self._service.judge([self._entry], Options(stage, given_shapes=shapes))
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
    files, room_bytes = {}, _ROOM_BYTES
    others = {folder / "submission.py", folder / "eval.py", cases_file.absolute(), PACKAGE}
    for parent, folders, names in os.walk(folder):
        for listed in (folders, names):
            paths = (
                Path(parent, name) for name in sorted(listed) if not name.startswith((".", "__pycache__"))
            )
            listed[:] = [
                path.name for path in paths if path not in others and not (path / "pyvenv.cfg").exists()
            ]
        for file in filter(Path.is_file, (Path(parent, name) for name in names)):
            if (room_bytes := room_bytes - file.stat().st_size) < 0:
                raise Exit(
                    WRONG_CALL, f"this folder holds over {_ROOM_BYTES >> 20} MB; keep to the problem's files"
                )
            files[str(file.relative_to(folder))] = file.read_bytes()
    return files


def _cut(text: str, most_bytes: int) -> str:
    """Keep both ends of a text, since a traceback has its cause last."""
    content, half = printable(text).encode(), most_bytes // 2
    kept = content if len(content) <= most_bytes else content[:half] + b" ... " + content[-half:]
    return kept.decode(errors="ignore")


def _failed(verdict: Verdict, reason: str) -> _Outcome:
    if verdict is Verdict.HARNESS_ERROR:  # `check: fail` would blame the entry
        raise MachineError(reason)
    return {"status": "fail", "error": f"{verdict}: {reason}"}


def _times(benchmark: Benchmark, samples: dict[str, list[float]], run: Run) -> _Outcome:
    """A shape's figures in nanoseconds. `mean` is the time that we rank, since it is the one that they do."""
    times_us = [max(0.0, time_us - run.event_pair_us) for time_us in samples["time_us"]]
    times_us = samples["rounds_us"] if benchmark.clock == "judge" else times_us
    deviation = statistics.stdev(times_us) if len(times_us) > 1 else 0.0
    figures_us = {
        "mean": benchmark.time_us,
        "std": deviation,
        "err": deviation / len(times_us) ** 0.5,
        "best": min(*times_us, benchmark.time_us),
        "worst": max(*times_us, benchmark.time_us),
    }
    return {"runs": len(times_us)} | {key: round(time_us * 1000, 1) for key, time_us in figures_us.items()}
