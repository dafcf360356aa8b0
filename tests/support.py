"""Helpers for tests: the real judge on source text, the command line, and made-up records."""

import dataclasses
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
import weakref
from pathlib import Path

import psutil
import pytest

from benchmarks.common import with_this_checkout
from harness.device.select import select_device
from harness.executors.work import Work
from harness.judge.judge import DeviceJudge
from harness.launch.launcher import Launcher
from harness.model.device_kind import kind_named
from harness.model.job import Options
from harness.model.run import CHECK, Benchmark, Run
from harness.model.sandbox_layers import LAYERS
from harness.model.task import Shapes
from harness.model.task_version import TaskVersion
from harness.model.verdict import Verdict
from harness.ranking.boards import Boards
from harness.store.shared_runs import import_runs
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal
from harness.submission.read import read_submission

ROOT = Path(__file__).resolve().parent.parent
TASKS = ["nvfp4_gemv", "nvfp4_gemm", "nvfp4_dual_gemm", "nvfp4_group_gemm"]
CUDA_ENTRY = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
PRELUDE = "import os, sys, time, torch; from reference import ref_kernel\n"
# For a test of `bench` whose subject has nothing to do with the device.
cpu_only = pytest.mark.parametrize("bench", ["cpu"], indirect=True)
gpu_only = pytest.mark.parametrize("bench", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
RIGHT = "from reference import ref_kernel as custom_kernel\n"
# An expression for an entry: whether this call is one of a round on the judge's clock.
IN_ROUND = "('round' in (sys._getframe(n).f_code.co_name for n in range(1, 7)))"


def entry(body, top=""):
    """An entry's source, from the body of `custom_kernel(data)` and what stands above it."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{PRELUDE}{textwrap.dedent(top).strip()}\ndef custom_kernel(data):\n{body}\n"


class Bench:
    def __init__(self, competition, kind, server, hidden=()):
        self.kind = kind
        self.competition = competition
        self.launcher = Launcher(competition, server, hidden)
        self.judge = DeviceJudge(competition, select_device(kind), self.launcher)

    def submission(self, source, task="nvfp4_gemv", name=None):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name or uuid.uuid4().hex}.py")
            file.write_text(source, encoding="utf-8")
            return read_submission(file, self.competition, task)

    def run(self, source, task="nvfp4_gemv", name=None, change=None, **options):
        """Judge source text at the task's first test shape and last benchmark shape."""
        submission = self.submission(source, task, name)
        shapes = submission.task.shapes[self.kind]
        fewer = {"shapes": {self.kind: Shapes(shapes.tests[:1], shapes.benchmarks[-1:])}}
        task = dataclasses.replace(submission.task, **fewer | (change or {}))
        return self.run_submission(dataclasses.replace(submission, task=task), **options)

    def run_around_kernel(self, body, top="", **options):
        """Judge an entry that may call `kernel(data)`, a right GEMV that fills `c` on the current stream."""
        kernel = "def kernel(data): return data[-1].copy_(ref_kernel(data))\n"
        if self.kind == "cuda":
            kernel = CUDA_ENTRY.read_text().replace("def custom_kernel", "def kernel")
        # One name for all, so that they share a build.
        return self.run(kernel + entry(body, top), name="around_kernel", **options)

    def run_file(self, file, task=None, **options):
        """Judge a file at all of the task's shapes."""
        return self.run_submission(read_submission(file, self.competition, task), **options)

    def run_submission(self, submission, **options):
        run, self.attachments = self.judge.judge(submission, Options(**options))
        return run


def assert_verdict(run, verdict, *phrases):
    assert run.verdict == verdict, f"{run.verdict.value}: {run.reason}"
    for phrase in phrases:
        assert phrase in run.reason, run.reason


def command(*arguments):
    return [sys.executable, str(ROOT / "eval.py"), *map(str, arguments)]


def kernelrank(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def installed(folder, *arguments):
    """The command as it is run in a folder of one's own, and the options to run it with."""
    options = {"cwd": folder, "env": with_this_checkout(), "text": True}
    return [sys.executable, "-m", "harness", *map(str, arguments)], options


def in_folder(folder, *arguments):
    command, options = installed(folder, *arguments)
    done = subprocess.run(command, capture_output=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def wait_for(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def running_with(marker):
    """The live processes that have `marker` on their command line."""
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or [])]


def daemon_code(marker):
    """Source that leaves a process behind, detached as far as it can be."""
    arguments = ["sh", "-c", f"(sleep 600; echo {marker}) &"]
    return f"import subprocess; subprocess.run({arguments!r}, start_new_session=True)"


TASK_VERSIONS = {"task": TaskVersion({"cuda": "now"})}
_serial = itertools.count()


def record(name="entry", score_us=10.0, version="v1", **fields):
    """A passing run of `task`, later than any made before it."""
    serial = next(_serial)
    benchmark = Benchmark(
        {"m": 1},
        score_us,
        score_us,
        score_us,
        20,
        5.0,
        False,
        "worker",
        score_us,
        score_us,
        "queued",
        operations=4e6,
        read_bytes=2e4,
        floor_us=5.0,
        limit="memory",
    )
    run = Run(
        id=f"run{serial}",
        submission=name,
        author="",
        task="task",
        device="card",
        verdict=Verdict.PASSED,
        reason="",
        score_us=score_us,
        full_range=True,
        full_range_reason="",
        emulated=(),
        benchmarks=(benchmark,),
        mode="leaderboard",
        seed=1,
        replay=False,
        path="entry.py",
        sha256=version,
        task_from="--task",
        submitted_at=f"2026-01-01T00:00:00.{serial:06}+00:00",
        ran_at="2026-01-01T00:00:01.000000+00:00",
        duration_s=1.0,
        device_kind="cuda",
        fingerprint="now",
        method=kind_named(fields.get("device_kind", "cuda")).method,
        check=CHECK,
        emulation_versions={},
        event_pair_us=1.0,
        control_us=(60.0, 60.0),
        conditions=({}, {}),
        disturbed="",
        sandbox=LAYERS,
        versions={},
    )
    return dataclasses.replace(run, **fields)


def store_of(runs, withdrawn=()):
    """A store with these records, which lasts as long as its index is in use."""
    store = Store(Path(tempfile.mkdtemp()))
    weakref.finalize(store.index, shutil.rmtree, store.folder)
    store.create()
    store.runs_file.write_text("".join(json.dumps(run.to_json()) + "\n" for run in runs))
    store.withdraw(Withdrawal(*version, True, "") for version in withdrawn)
    return store


def shipped_store(folder):
    """A store with the runs that come with the project, and none that were made in this clone."""
    (store := Store(folder)).shared.mkdir(parents=True)
    shutil.copy(min(Store(ROOT).shared.iterdir()), store.shared)
    assert import_runs(store) == []
    return store


def rank(runs, task_versions=TASK_VERSIONS, withdrawn=()):
    return Boards(store_of(runs, withdrawn), task_versions).all()


def outcomes_on(executor, submissions, in_order):
    """What an executor's judges answer for each submission, as each ends."""
    waiting = [Work(at, submission, Options()) for at, submission in enumerate(submissions)]
    schedule = executor.schedule(lambda: waiting.pop(0), submissions, in_order)
    while submissions and not schedule.is_done:
        ended = executor.step(schedule)
        if ended:
            yield ended[1]


def placing(run, *others, task_versions=TASK_VERSIONS):
    return Boards(store_of([*others, run]), task_versions).placing(run)
