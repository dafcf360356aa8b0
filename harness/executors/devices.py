"""From `--device`, `--ray` and `--model` to an executor."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness.common.errors import MachineError, UsageError
from harness.common.machine import platform_problem
from harness.device import nvml
from harness.executors.builds_ahead import Builder
from harness.executors.cluster import ray_cluster
from harness.executors.executor import Executor, JudgeStarters
from harness.executors.process import JudgeProcess
from harness.model.competition import Competition
from harness.model.events import Listener, Step
from harness.model.job import Devices


@contextmanager
def open_executor(
    competition: Competition, devices: Devices, hidden: Sequence[Path], listener: Listener
) -> Iterator[Executor]:
    """Start judges on these devices. `hidden` is what no entry may read, wherever it is judged."""
    if devices.ray is None and (problem := platform_problem()):
        raise MachineError(problem)
    listener(Step("kernelrank", "loading torch"))
    with ExitStack() as cleanup:
        if devices.ray is not None:
            places = cleanup.enter_context(
                ray_cluster(devices.ray, devices.name, competition, hidden, listener)
            )
        elif devices.name == "cuda:all":
            places = _all_gpus(competition, hidden)
        elif devices.model is None:
            places = {devices.name: functools.partial(JudgeProcess, competition, devices.name, hidden)}.copy
        else:
            raise UsageError("--model chooses among the devices of --device cuda:all or of --ray")
        # There is no telling which node of a cluster will get an entry, so none builds ahead.
        builder = Builder(competition, hidden, 1 if devices.ray else devices.builds_at_once)
        yield cleanup.enter_context(closing(Executor(places, devices.model, listener, builder)))


def _all_gpus(competition: Competition, hidden: Sequence[Path]) -> JudgeStarters:
    """Each judge sees its own GPU alone, so that a task that says "cuda" means that one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(nvml.gpu_count())) if visible is None else visible.replace(" ", "").split(",")
    start = functools.partial(JudgeProcess, competition, "cuda", hidden)
    places = {
        f"GPU {name}": functools.partial(start, {"CUDA_VISIBLE_DEVICES": name}) for name in names if name
    }
    if not places:
        raise UsageError("--device cuda:all: there is no GPU here; use --device cpu")
    return places.copy
