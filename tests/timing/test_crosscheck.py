"""A round that cannot be true confirms nothing."""

import dataclasses

import pytest
import torch

from harness.judge import steps
from harness.transport.forms import Form
from harness.transport.tree import flatten
from harness.worker.slots import stand_in_result
from tests.problems import task_code
from tests.support import RIGHT, assert_verdict, cpu_only, entry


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


@pytest.mark.parametrize("count", [1, 2])
def test_a_stand_in_is_handed_over_as_quickly_as_an_entrys_result_can_be(count):
    """Or the fixed cost is overstated, and every round of a short call seems impossibly fast."""
    forms = [Form.of(torch.ones(4))] * count
    result = stand_in_result(forms)
    assert isinstance(result, torch.Tensor) == (count == 1)
    assert [*map(Form.of, flatten(result)[1])] == forms


@cpu_only
@pytest.mark.parametrize("answer", ["data + 1", "(data + 1, data * 2)"])
def test_a_call_of_a_few_microseconds_is_ranked(own_task, answer):
    run = own_task(task_code("rand(n)", answer))(entry(f"return {answer}"))
    assert_verdict(run, "passed")
    assert run.score_us
