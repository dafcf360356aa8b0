"""What the judge and the worker need of a device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from harness.compat.targets import Target
from harness.device.gate import HostGate
from harness.model.device_kind import DeviceKind


@dataclass(frozen=True)
class Reading:
    """The measurement of one timed call."""

    time_us: float  # on a GPU, this still holds the cost of the events and of a launch
    host_us: float  # how long the call took to return
    host_counted: bool  # the device had to wait for the host, so `time_us` holds host time


@dataclass(frozen=True)
class Peaks:
    """The hardware's theoretical peak rates, per microsecond."""

    bytes_a_us: float
    operations_a_us: float

    def floor_us(self, operations: float, read_bytes: float) -> float:
        """The least time in which the hardware could do this work."""
        return max(operations / self.operations_a_us, read_bytes / self.bytes_a_us)


class Stopwatch(Protocol):
    """Times single calls on a device, and runs the harness's own fixed workloads."""

    def time(self, call: Callable[[], Any], then: Callable[[Any], None], delay_us: float) -> Reading:
        """Time `call`, hand its result straight to `then`, and wait for both.

        `delay_us` is how long a GPU is kept busy while the host queues the call.
        """

    def read(self, buffer: torch.Tensor) -> None:
        """Read these bytes, and do nothing else."""

    def launch_empty(self) -> None:
        """Launch a kernel that does nothing."""

    def control(self) -> None:
        """Run the control kernel: about 60 µs of fixed work that slows with the processor or its memory."""


def empty_samples_us(stopwatch: Stopwatch, launches: bool, delay_us: float, count: int) -> list[float]:
    """Time calls that launch an empty kernel, or that do nothing at all."""
    call = stopwatch.launch_empty if launches else lambda: None
    return [stopwatch.time(call, lambda _: None, delay_us).time_us for _ in range(count)]


class Memory(Protocol):
    """Allocates blocks of memory that processes share through file descriptors."""

    def create(self, nbytes: int) -> int:
        """Allocate a block and return its file descriptor."""

    def map(self, descriptor: int, nbytes: int) -> AbstractContextManager[torch.Tensor]:
        """Map a block as a byte tensor, at an address that no other live mapping has."""


class Device(Protocol):
    """A CPU or GPU that entries are run and timed on."""

    traits: DeviceKind  # what it can do, and how noisy it is
    kind: str  # the name of that kind, which picks a task's shapes
    model: str  # names the board
    unit: str  # identifies this individual card, for its lock
    torch_device: torch.device
    target: Target | None
    memory: dict[str, Memory]  # by the type of device that a tensor lies on
    memory_bytes: int
    peaks: Peaks

    def start(self) -> Stopwatch:
        """Begin to use the device. Until now nothing has run on it."""

    def gate(self, descriptor: int) -> HostGate:
        """Open the gate whose flags are in this page of host memory. Call it after `start`."""

    def synchronize(self) -> None: ...

    def finish_work(self) -> bool:
        """Wait until nothing of this process is running on the device. Returns False if it cannot wait."""

    def works(self) -> bool:
        """Whether the device is usable. Permanently false once a kernel of this process has faulted."""

    def release_cache(self, only_if_large: bool = False) -> None:
        """Release cached memory. Allocations sized for one shape would otherwise pile up during the next."""

    def refill_cache(self) -> None:
        """Reserve again what was last released, so that the calls that follow need not ask the driver."""

    def release_workspaces(self) -> None:
        """Free the memory that torch keeps for its libraries. The next call that needs it takes it again."""

    def forget_peak(self) -> None:
        """Start to measure this process's peak of memory anew."""

    def peak_bytes(self) -> int | None:
        """The most that torch has had allocated on the device since then. None if that is not counted."""

    def fits_peak(self) -> bool:
        """Whether this process could reach that peak again, beside what others now hold."""

    def worker_environment(self) -> dict[str, str]:
        """Variables that make this the only device that a worker sees."""

    def versions(self) -> dict[str, str]: ...

    def conditions(self, idle_workers: int) -> dict[str, Any]:
        """Report device state that might explain a slow control kernel or a lack of memory."""
