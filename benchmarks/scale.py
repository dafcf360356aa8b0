"""`boards`: the time and memory that large boards take, with no GPU. `throughput`: entries an hour on one.

With no argument it does both. It exits 1 if a target is missed.
"""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import typing
from pathlib import Path

from benchmarks.common import ROOT, judge, passed, print_table, run_parts
from harness.common import clock
from harness.common.phases import Phase
from harness.formats.competition import read_competition
from harness.store.shared_runs import import_runs
from harness.store.store import Store

ENTRIES = 5000
BATCH = 16
ENTRY = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
REPEATS = 5
MOST_MB = 500
# What `run` does between a verdict and showing its rank, on the large board, which it has yet to read.
RECORDING = """
import dataclasses, secrets, sys, time
from pathlib import Path
from harness.common import clock
from harness.model.job import Devices
from harness.service.service import Service
from harness.store.store import Store
shipped, (service, _) = Store(Path()), Service.open(Path(), Path(sys.argv[1]), None, None, Devices(), print)
run = shipped.index.runs("task = 'nvfp4_gemv'")[0]
run = dataclasses.replace(run, id=secrets.token_hex(8), author="author7", submitted_at=clock.now())
attachments, started = shipped.attachments(shipped.index.runs("task = 'nvfp4_gemv'")[0]), time.monotonic()
service.add(run, attachments)
assert service.placing(run).row.run_id == run.id
print(time.monotonic() - started)
"""


def _as_written_today() -> dict[str, object]:
    """The keys that a new record has and the shipped ones lack. They make it half as long again."""
    shapes = read_competition(ROOT).task("nvfp4_gemv").shapes["cuda"]
    stages = (("test", shapes.tests), ("benchmark", shapes.benchmarks))
    outcomes = [
        {"stage": stage, "shape": shape, "verdict": "passed", "reason": ""}
        for stage, listed in stages
        for shape in listed
    ]
    return {"shapes": outcomes, "phases_s": dict.fromkeys(typing.get_args(Phase), 0.123)}


def write_records(folder: Path, count: int, runs_a_version: int, entries: int = ENTRIES) -> None:
    """Copies of a shipped record, under many names on one board."""
    import_runs(Store(ROOT))
    shipped = (run for run in Store(ROOT).index.runs() if run.task == "nvfp4_gemv" and run.score_us)
    record, draw, start_us = next(shipped).to_json(), random.Random(0), clock.to_us(clock.read(clock.now()))
    record |= _as_written_today()
    (store := Store(folder)).create()
    with store.runs_file.open("w") as file:
        for number in range(count):
            turn, entry = divmod(number, entries)
            version, factor = f"{entry} {turn // runs_a_version}", (1 + entry / 500) * draw.gauss(1, 0.01)
            timed = ("time_us", "low_us", "high_us")
            own = {
                "id": f"20260101T000000-{number:08x}",
                "author": f"author{entry}",
                "sha256": hashlib.sha256(version.encode()).hexdigest(),
                "submitted_at": clock.from_us(start_us - count + number),
                "score_us": round(record["score_us"] * factor, 3),
                "benchmarks": [
                    b | {key: round(b[key] * factor, 3) for key in timed} for b in record["benchmarks"]
                ],
            }
            if runs_a_version == 1 and draw.random() < 0.3:
                own |= {"verdict": "wrong", "score_us": None, "benchmarks": []}
            print(json.dumps(record | own), file=file)


def measure(*command: str | Path) -> tuple[float, float, bytes]:
    """Seconds, peak MB, and what it printed."""
    started = time.monotonic()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[:2]} failed")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6, printed


def boards(scratch: Path) -> bool:
    rows, met = [], True
    for count, runs_a_version in ((20_000, 1), (200_000, 1), (200_000, 40)):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            write_records(Path(folder), count, runs_a_version)
            make = ("make", "leaderboard", f"RESULTS={folder}", f"PYTHON={sys.executable}")
            first_s, first_mb, _ = measure(*make)
            shows, recordings = [], []
            for _ in range(REPEATS):
                recordings.append(measure(sys.executable, "-c", RECORDING, folder))
                shows.append(measure(*make))
        board_s, recording_s = max(s for s, _, _ in shows), max(float(said) for _, _, said in recordings)
        board_mb, recording_mb = (max(mb for _, mb, _ in runs) for runs in (shows, recordings))
        met &= (
            board_s <= 1
            and recording_s <= 0.1
            and first_s <= 10
            and max(first_mb, board_mb, recording_mb) <= MOST_MB
        )
        pairs = ((board_s, board_mb), (recording_s, recording_mb), (first_s, first_mb))
        rows.append([f"{count:,}", str(runs_a_version), *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in pairs)])
    print_table(["Records", "Runs a version", "`make leaderboard`", "Recording a run", "With no index"], rows)
    return met


def throughput(scratch: Path) -> bool:
    """Whole commands, start-up included. Each entry has a name, and so a build, of its own."""
    os.environ["KERNELRANK_CACHE"] = str(scratch / "cache")
    files = [shutil.copy(ENTRY, scratch / f"entry{number}.py") for number in range(BATCH)]
    for builds in ("from cold", "built already"):
        runs, wall_s = judge(*files)
        steady = sum(not run["disturbed"] for run in passed(runs))
        print(f"{BATCH} entries {builds}: {wall_s:.1f} s, so {3600 * steady / wall_s:,.0f} ranked an hour")
    return True


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        raise SystemExit(run_parts([boards, throughput], Path(temporary), __doc__))
