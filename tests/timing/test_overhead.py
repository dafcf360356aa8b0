"""What is taken off each sample."""

import pytest

from harness.model.device_kind import CPU, CUDA
from harness.store.summary import Summary
from harness.timing.overhead import measure_overhead
from tests.support import record


def samples_us(launches, delay_us, count):
    return [4.5 if launches else 2.5] * count


def test_an_empty_kernel_is_left_with_its_own_time():
    overhead = measure_overhead(samples_us, CUDA)
    assert overhead.events_us == 2.5
    assert 4.5 - overhead.total_us == pytest.approx(CUDA.empty_kernel_us)


def test_a_cpu_has_no_launch_to_take_off():
    assert measure_overhead(samples_us, CPU).total_us == 2.5


@pytest.mark.parametrize(("kind", "is_current"), [("cuda", False), ("cpu", True)])
def test_only_a_gpus_times_that_hold_a_launch_are_stale(kind, is_current):
    assert bool(Summary.of(record(device_kind=kind, method=1)).fingerprint) == is_current
