"""Whether the stopwatch tells the truth here."""

import functools
import time
from collections.abc import Callable, Iterator

from harness.device.base import Device, Stopwatch, empty_samples_us
from harness.timing import sampling
from harness.timing.ceilings import Ceilings
from harness.timing.control import disturbance, take_control
from harness.timing.overhead import measure_overhead
from harness.tools.doctor.check import Check

_SECTION = "timer"


def check_timer(device: Device) -> Iterator[Check]:
    """Check that the device is quiet, and on a GPU hold the stopwatch against CUPTI."""
    stopwatch = device.start()
    control = take_control(device, stopwatch)
    problem = disturbance([control], device.kind).removeprefix("before the run, ")
    yield Check(
        _SECTION, "control kernel", "fail" if problem else "ok", problem or f"{control.sustained_us:.1f} µs"
    )
    if device.traits.is_gpu:
        yield from _against_cupti(device, stopwatch)
    else:
        resolution_ns = time.get_clock_info("perf_counter").resolution * 1e9
        yield Check(_SECTION, "host clock", "ok", f"ticks of {resolution_ns:.0f} ns; CUPTI needs a GPU")


def check_ceilings(ceilings: Ceilings) -> Iterator[Check]:
    """Report the device's measured rates."""
    measured = list(zip(ceilings.read_bytes, ceilings.read_us, strict=True))
    sizes = reversed(measured[:2:-3])  # the largest and every third below it, but none of the smallest three
    rates = [f"{nbytes / time_us / 1e3:,.0f} GB/s over {nbytes / 1e6:.3g} MB" for nbytes, time_us in sizes]
    yield Check("ceilings", "reading", "ok", ", ".join(rates))
    rates = [f"{rate / 1e6:.4g} TFLOP/s in {name}" for name, rate in ceilings.operations_a_us.items()]
    yield Check("ceilings", "matrix product", "ok", ", ".join(rates))


def _against_cupti(device: Device, stopwatch: Stopwatch) -> Iterator[Check]:
    from harness.device.kernels import Kernels  # these need the CUDA driver
    from harness.device.probes import allowed_error_us, cupti_us, probe_launches

    def time_us(launch: Callable[[], None]) -> float:
        return sampling.own_kernel_us(lambda us: stopwatch.time(launch, lambda _: None, us).time_us)

    launches = probe_launches(Kernels(), device.torch_device)
    overhead = measure_overhead(functools.partial(empty_samples_us, stopwatch), device.traits)
    # All of ours first: launches stay slower once CUPTI has attached.
    ours_us = {name: time_us(launch) - overhead.total_us for name, launch in launches.items()}
    for name, launch in launches.items():
        true_us = cupti_us(stopwatch, launch)
        if true_us is None:
            yield Check(
                _SECTION, name, "warn", f"{ours_us[name]:.2f} µs; CUPTI recorded nothing to compare with"
            )
        else:
            right = abs(ours_us[name] - true_us) <= allowed_error_us(true_us)
            detail = f"{ours_us[name]:.2f} µs; CUPTI {true_us:.2f} ± {allowed_error_us(true_us):.2f} allowed"
            yield Check(_SECTION, name, "ok" if right else "fail", detail)
