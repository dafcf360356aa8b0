"""What all the steps of one run share."""

from dataclasses import dataclass

from harness.checking.cache_release import CacheReleaser
from harness.checking.cases import Cases
from harness.device.base import Device
from harness.device.gate import HostGate
from harness.launch.budget import Budget
from harness.launch.process import WorkerProcess
from harness.launch.shared_memory import SharedMemory
from harness.model.task import Task

# The first pass over some slots is where graphs are captured; the second shows the steady state.
WARM_UP_PASSES = 2


@dataclass(frozen=True)
class RunContext:
    """One worker of a run, with its shared memory, the run's cases and the time limits."""

    task: Task
    device: Device
    cases: Cases
    memory: SharedMemory
    caches: CacheReleaser
    gate: HostGate
    worker: WorkerProcess
    setup: Budget  # for steps that run no entry
    build: Budget
    calls: Budget
    replay: bool
    few_samples: bool
    host_is_busy: bool
    own_values_only: bool  # so no full range, other values or guard bands
