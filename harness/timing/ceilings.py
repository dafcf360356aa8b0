"""A device's best read and matrix rates, measured once, and the least time that they allow a shape."""

import bisect
import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.builds.cache import ceilings_folder
from harness.common.files import replace
from harness.device.base import Device, Stopwatch, empty_samples_us
from harness.timing.overhead import measure_overhead
from harness.timing.sampling import delay_us, middle_mean

_SAMPLES = 12
# For each dtype, the formats whose matrix units hold its values exactly, from the fastest.
_FORMATS = {
    torch.float4_e2m1fn_x2: ("fp4", "fp16", "fp32"),
    torch.float8_e4m3fn: (),
    torch.float8_e5m2: (),
    torch.float16: ("fp16", "fp32"),
    torch.bfloat16: ("fp16", "fp32"),
    torch.float32: ("fp32",),
}


@dataclass(frozen=True)
class Ceilings:
    """A device's measured read times by size, and its matrix-multiplication rates."""

    read_bytes: Sequence[int]
    read_us: Sequence[float]  # as an entry is timed, and so from a cold cache
    operations_a_us: Mapping[str, float]  # by format

    def floor(
        self, operations: float, read_bytes: float, dtypes: Collection[torch.dtype]
    ) -> tuple[float, str]:
        """The least possible time ("speed of light") for this work, and whether memory or compute sets it.

        The narrowest float among the inputs' `dtypes` sets the rate. If that was not measured, there is none.
        """
        formats = next((formats for dtype, formats in _FORMATS.items() if dtype in dtypes), ())
        rate = next(filter(None, map(self.operations_a_us.get, formats)), None)
        if rate is None:
            return 0.0, ""
        after = min(max(bisect.bisect(self.read_bytes, read_bytes), 1), len(self.read_bytes) - 1)
        small, large = self.read_bytes[after - 1 : after + 1]
        small_us, large_us = self.read_us[after - 1 : after + 1]
        share = max(0.0, (read_bytes - small) / (large - small))
        memory_us = small_us + share * (large_us - small_us)
        return max((memory_us, "memory"), (operations / rate, "compute"))


def kept_ceilings(device: Device, stopwatch: Stopwatch, is_quiet: Callable[[], bool]) -> Ceilings:
    """Load the device's ceilings from the cache, or measure them. Call it with the device's lock held.

    Figures from a device that was not quiet are used once and not cached.
    """
    name = re.sub(r"[^\w-]+", "_", f"{device.unit} {device.model} {device.traits.method}")
    file = ceilings_folder() / f"{name}.json"
    cached = _read(file)
    if cached:
        return cached
    ceilings = measure_ceilings(device, stopwatch)
    if is_quiet():
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            replace(file, json.dumps(dataclasses.asdict(ceilings)).encode())
    return ceilings


def _read(file: Path) -> Ceilings | None:
    with suppress(OSError, ValueError, TypeError, AttributeError, ArithmeticError):
        ceilings = Ceilings(**json.loads(file.read_bytes()))
        if ceilings.floor(1, 1 << 40, [torch.float32])[0] > 0:
            return ceilings
    return None


def measure_ceilings(device: Device, stopwatch: Stopwatch) -> Ceilings:
    overhead = measure_overhead(functools.partial(empty_samples_us, stopwatch), device.traits)

    def time_us(work: Callable[[], object]) -> float:
        work()
        readings = [stopwatch.time(work, lambda _: None, delay_us(100)) for _ in range(_SAMPLES)]
        return max(0.01, middle_mean([reading.time_us for reading in readings]) - overhead.total_us)

    sizes = list(device.traits.ceiling_read_bytes)
    size = device.traits.ceiling_matrix_size
    generator = torch.Generator(device.torch_device)
    buffer = torch.empty(sizes[-1], dtype=torch.uint8, device=device.torch_device)
    buffer.random_(generator=generator)
    reads = [functools.partial(stopwatch.read, buffer[:nbytes]) for nbytes in sizes]
    passes = [[time_us(read) for read in reads] for _ in range(device.traits.ceiling_passes)]
    read_us = [min(times_us) for times_us in zip(*passes, strict=True)]
    rates = {name: 2 * size**3 / time_us(product) for name, product in _matrix_products(device, buffer, size)}
    # A larger read is never the quicker, whatever the noise says.
    read_us = list(itertools.accumulate(read_us, max))
    return Ceilings(sizes, read_us, rates)


def _matrix_products(
    device: Device, noise: torch.Tensor, size: int
) -> Iterator[tuple[str, Callable[[], object]]]:
    """A square matrix product in each format that is measured, of noise, since zeros would run faster."""
    if device.target and device.target.is_blackwell:
        yield "fp4", fp4_product(noise, size)
    dtypes = {"fp16": torch.float16, "fp32": torch.float32} if device.target else {"fp32": torch.float32}
    for name, dtype in dtypes.items():
        a, b = (noise[: 2 * size * size].view(2, size, size) % 13).to(dtype) / 2 - 3
        yield name, functools.partial(torch.mm, a, b.T)


def fp4_product(noise: torch.Tensor, size: int) -> Callable[[], object]:
    """A function that multiplies two square FP4 matrices made from the bytes of `noise`."""
    a, b = noise[: size * size].view(2, size, size // 2).view(torch.float4_e2m1fn_x2)
    scales = torch.ones(size * size // 16, device=noise.device).to(torch.float8_e4m3fn)
    return lambda: torch._scaled_mm(a, b.T, scales, scales, out_dtype=torch.float16)
