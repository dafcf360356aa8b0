"""Opening the executor that `--device`, `--ray`, `--ssh` and `--model` ask for."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness.common.errors import MachineError, UsageError
from harness.common.machine import platform_problem
from harness.device import nvml
from harness.executors.build_host import nowhere, on_this_machine
from harness.executors.builds_ahead import Builder
from harness.executors.cluster import ray_cluster
from harness.executors.executor import Executor, JudgeStarters
from harness.executors.process import JudgeProcess
from harness.executors.ssh import over_ssh
from harness.model.competition import Competition
from harness.model.events import Listener, Step
from harness.model.job import Devices


@contextmanager
def open_executor(
    competition: Competition, devices: Devices, hidden: Sequence[Path], listener: Listener
) -> Iterator[Executor]:
    """Start judges on these devices. `hidden` is what no entry may read, wherever it is judged."""
    if devices.ssh is not None and (devices.ray is not None or devices.model):
        raise UsageError("--ssh names one machine, and goes with neither --ray nor --model")
    if not devices.is_remote:
        problem = platform_problem()
        if problem:
            raise MachineError(problem)
    listener(Step("kernelrank", "loading torch"))
    open_host = nowhere if devices.is_remote else on_this_machine(competition, hidden, devices.builds_at_once)
    with ExitStack() as cleanup:
        if devices.ray is not None:
            starters, open_host = cleanup.enter_context(
                ray_cluster(devices.ray, devices, competition, hidden, listener)
            )
        elif devices.ssh is not None:
            starters = over_ssh(devices.ssh, devices.name, competition, hidden)
        elif devices.name == "cuda:all":
            starters = _all_gpus(competition, hidden)
        elif devices.model is None:
            starters = _one_device(competition, devices.name, hidden)
        else:
            raise UsageError("--model chooses among the devices of --device cuda:all or of --ray")
        yield cleanup.enter_context(closing(Executor(starters, devices.model, listener, Builder(open_host))))


def _one_device(competition: Competition, device: str, hidden: Sequence[Path]) -> JudgeStarters:
    starters = {device: functools.partial(JudgeProcess, competition, device, hidden)}
    return lambda: starters


def _all_gpus(competition: Competition, hidden: Sequence[Path]) -> JudgeStarters:
    """Make a place of each local GPU.

    Each judge sees its own GPU alone, so that a task that says "cuda" means that one.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        names = [str(number) for number in range(nvml.gpu_count())]
    else:
        names = [name for name in visible.replace(" ", "").split(",") if name]
    if not names:
        raise UsageError("--device cuda:all: there is no GPU here; use --device cpu")
    start = functools.partial(JudgeProcess, competition, "cuda", hidden)
    starters = {f"GPU {name}": functools.partial(start, {"CUDA_VISIBLE_DEVICES": name}) for name in names}
    return lambda: starters
