"""A round that cannot be true confirms nothing."""

import dataclasses

import pytest

from harness.judge import steps
from tests.support import RIGHT, assert_verdict


@pytest.fixture
def busy_moments(monkeypatch):
    """Simulated: for each item that is left in this list, a fixed cost is measured a second too long."""
    measure = steps.measure_fixed_cost
    moments = []

    def overstated(*arguments):
        cost = measure(*arguments)
        extra_us = moments.pop() if moments else 0
        return dataclasses.replace(cost, one_us=cost.one_us + extra_us, most_us=cost.most_us + extra_us)

    monkeypatch.setattr(steps, "measure_fixed_cost", overstated)
    return moments


def test_the_shape_is_timed_again(cpu, busy_moments):
    busy_moments.append(1e6)
    run = cpu.run(RIGHT)
    assert_verdict(run, "passed")
    [benchmark] = run.benchmarks
    assert benchmark.judge_us > benchmark.worker_us / 10


def test_if_that_never_helps_it_is_the_machines_fault(cpu, busy_moments, monkeypatch):
    monkeypatch.setattr(steps, "_MOST_WORKERS", 2)
    busy_moments += [1e6] * 2
    run = cpu.run(RIGHT)
    assert_verdict(run, "harness-error", "could not confirm its time")
    assert (run.cause, run.score_us) == ("machine", None)
