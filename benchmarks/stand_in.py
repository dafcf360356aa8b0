"""A stand-in for the judge, which runs nothing. As a program, it is the command line with that judge."""

import dataclasses
import functools
import json
import re
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.common import ROOT
from harness.cli.main import main
from harness.common import clock
from harness.common.locks import Progress
from harness.executors.build_host import nowhere
from harness.executors.builds_ahead import Builder
from harness.executors.executor import Executor
from harness.model.competition import Competition
from harness.model.device_kind import kind_named
from harness.model.run import Attachments, Run
from harness.model.verdict import Verdict
from harness.service.service import Service
from harness.store.records import parse_run
from harness.store.store import Store

_DEVICES = 4
_DURATION_S = 0.4
_TENSOR = {
    "path": "data[0]",
    "name": "a",
    "dtype": "uint8",
    "shape": [128, 64],
    "strides": [64, 1],
    "device": "cuda",
    "writable": False,
}


@functools.cache
def shipped_run() -> Run:
    runs = json.loads(min(Store(ROOT).shared.iterdir()).read_bytes())["runs"]
    return parse_run(
        json.dumps(next(it for it in runs if it["task"] == "nvfp4_gemv" and it["score_us"])).encode()
    )


class StandIn:
    """A `RemoteJudge` that believes a source's first line, such as `# passed 25.5` or `# wrong`."""

    def __init__(self, competition: Competition, duration_s: float = 0) -> None:
        self._competition = competition
        self._duration_s = duration_s
        self.model = shipped_run().device
        self.host = ""
        self.kind = "cuda"
        self.cautions: list[str] = []

    def is_alive(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any:
        if method == "describe":
            return [_TENSOR]
        (submission, options), said = arguments, re.match(r"# ([a-z-]+) ?([0-9.]*)", arguments[0].source)
        verdict, ran_at = Verdict(said[1] if said else "build-error"), clock.now()
        is_scored = verdict is Verdict.PASSED and options.mode != "test"
        time.sleep(self._duration_s)
        run = dataclasses.replace(
            shipped_run(),
            **{key: getattr(submission, key) for key in ("author", "path", "sha256", "submitted_at")},
            submission=submission.name,
            task=submission.task.name,
            fingerprint=self._competition.task_versions[submission.task.name].fingerprints[self.kind],
            device=self.model,
            device_kind=self.kind,
            method=kind_named(self.kind).method,
            mode=options.mode,
            verdict=verdict,
            reason="" if verdict is Verdict.PASSED else submission.source,
            score_us=float(said[2]) if said and is_scored else None,
            benchmarks=shipped_run().benchmarks if is_scored else (),
            own_share=None if options.min_own_share is None else 1.0,
            ran_at=ran_at,
            duration_s=self._duration_s,
        )
        return run, Attachments(submission.source, f"log of {submission.source}", [])


def _executor(service: Service) -> Executor:
    start = functools.partial(StandIn, service.competition, _DURATION_S)
    places = {f"stand-in {number}": start for number in range(_DEVICES)}
    return Executor(places.copy, None, service.listener, Builder(nowhere))


if __name__ == "__main__":
    Service.executor.func = _executor  # type: ignore[attr-defined]
    raise SystemExit(main())
