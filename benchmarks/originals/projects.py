"""Asking the other project's own code for inputs and verdicts. Only its timing is left out."""

import json
import os
import runpy
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Protocol
from unittest.mock import MagicMock

import torch

from benchmarks.originals.problems import Json, Problem


class Project(Protocol):
    """A checkout of SOL-ExecBench or of flashinfer-bench."""

    def input_maker(self, definition: Json, workload: Json, device: str) -> Callable[[], list[Any]]:
        """A function that makes a workload's inputs afresh."""

    def statuses(self, problem: Problem, solution: Json, folder: Path, device: str) -> list[str]:
        """The status of each workload. It changes the process for good, so call it in one of its own."""


def project_at(checkout: Path) -> Project:
    if (checkout / "src" / "sol_execbench").is_dir():
        return SolExecBench(checkout)
    if (checkout / "flashinfer_bench").is_dir():
        return FlashinferBench(checkout)
    raise SystemExit(f"{checkout} is a checkout of neither SOL-ExecBench nor flashinfer-bench")


@dataclass(frozen=True)
class SolExecBench:
    """The `Project` whose driver is a script, which runs in a folder with the problem and the solution."""

    checkout: Path

    def input_maker(self, definition: Json, workload: Json, device: str) -> Callable[[], list[Any]]:
        core = self._import("core")
        make = self._import("core.bench.io").gen_inputs
        arguments = core.Definition(**definition), core.Workload(**workload), device
        return lambda: list(make(*arguments))

    def statuses(self, problem: Problem, solution: Json, folder: Path, device: str) -> list[str]:
        self._import("core")
        problem.write(folder)
        (folder / "solution.json").write_text(json.dumps(solution))
        for source in solution["sources"]:
            (folder / source["path"]).write_text(source["content"])
        driver = shutil.copy(self.checkout / "src/sol_execbench/driver/templates/eval_driver.py", folder)
        if device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with (folder / "traces.jsonl").open("w+") as traces:
            os.dup2(traces.fileno(), 1)
            runpy.run_path(str(driver))
            traces.seek(0)
            return [json.loads(line)["evaluation"]["status"] for line in traces]

    def _import(self, name: str) -> ModuleType:
        sys.path.insert(0, str(self.checkout / "src"))
        sys.modules["sol_execbench.core.bench.timing"] = MagicMock(time_runnable=lambda *_, **__: 1.0)
        return import_module(f"sol_execbench.{name}")


@dataclass(frozen=True)
class FlashinferBench:
    """The `Project` that chooses an evaluator for each definition."""

    checkout: Path

    def input_maker(self, definition: Json, workload: Json, device: str) -> Callable[[], list[Any]]:
        data = self._import("data")
        make = self._import("bench.utils").gen_inputs
        arguments = data.Definition(**definition), data.Workload(**workload), device
        return lambda: list(make(*arguments))

    def statuses(self, problem: Problem, solution: Json, folder: Path, device: str) -> list[str]:
        os.environ["FIB_CACHE_PATH"] = str(folder)
        data = self._import("data")
        if device == "cpu":
            torch.cuda.synchronize = lambda device=None: None
        definition = data.Definition(**problem.definition)
        settings = self._import("bench").BenchmarkConfig.default(profile_baseline=False)
        config = settings.resolve_eval_config(definition)
        evaluator = self._import("bench.evaluators").resolve_evaluator(definition)
        namespace: dict[str, Any] = {}
        exec(solution["sources"][0]["content"], namespace)
        run = namespace["run"]
        run.metadata = SimpleNamespace(destination_passing_style=False)
        statuses = []
        for workload in problem.workloads:
            baseline = evaluator.build_baseline(definition, data.Workload(**workload), config, device)
            _, failure = evaluator.check_correctness(
                definition, run, baseline.inputs, baseline.outputs, config, None, device
            )
            statuses.append(failure.status.value if failure else "PASSED")
        return statuses

    def _import(self, name: str) -> ModuleType:
        sys.path.insert(0, str(self.checkout))
        sys.modules["flashinfer_bench.bench.timing"] = MagicMock()
        return import_module(f"flashinfer_bench.{name}")
