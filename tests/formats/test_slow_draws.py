"""Slow random draws are spread over the cores, and give the very values that torch would."""

import pytest
import torch

from harness.checking.cases import Cases
from harness.checking.draws import DrawTracer
from harness.checking.task_functions import TaskFunctions
from harness.device.select import select_device
from harness.formats import slow_draws
from harness.formats.slow_draws import OF_INPUTS, OF_WEIGHTS, drawing_in_pieces
from tests.problems import task_code
from tests.support import cpu_only

COUNT = 200_007
EVERY = OF_INPUTS + OF_WEIGHTS


@pytest.fixture(autouse=True)
def was_cut(monkeypatch):
    """Whether each large draw was made in pieces, which are small here."""
    outcomes = []
    fill_pieces = slow_draws._fill_pieces
    monkeypatch.setattr(slow_draws, "_LEAST_DOUBLINGS", 4)
    monkeypatch.setattr(slow_draws, "_BLOCKS_A_JUMP", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(
        slow_draws, "_fill_pieces", lambda *it: outcomes.append(fill_pieces(*it)) or outcomes[-1]
    )
    return outcomes


def assert_as_usual(draw):
    """Both what it draws, and what is drawn after it."""
    torch.manual_seed(5)
    usual = draw(), torch.randn(3)
    torch.manual_seed(5)
    with drawing_in_pieces(EVERY):
        drawn = draw(), torch.randn(3)
    assert all(map(torch.equal, drawn, usual))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("earlier", [0, 1, 623, 624, 1000])
@pytest.mark.parametrize(
    ("sampler", "arguments"),
    [
        ("cauchy_", (3, 2)),
        ("geometric_", (0.01,)),
        ("log_normal_", (1, 0.5)),
        ("uniform_", (-2, 3)),
        ("normal_", (1, 0.5)),
    ],
)
def test_pieces_have_the_usual_values_from_any_state(was_cut, sampler, arguments, earlier, dtype):
    def draw():
        torch.rand(earlier)
        return getattr(torch.empty(COUNT, dtype=dtype), sampler)(*arguments)

    assert_as_usual(draw)
    assert was_cut == [True]


def test_a_long_jump_is_right_too(was_cut, monkeypatch):
    monkeypatch.setattr(slow_draws, "_LEAST_DOUBLINGS", 12)
    assert_as_usual(lambda: torch.nn.Linear(2500, 2500).weight)
    assert was_cut == [True]


def test_a_generator_that_is_given_is_the_one_that_moves_on(was_cut):
    def draw():
        generator = torch.Generator().manual_seed(1)
        return torch.cat([torch.empty(COUNT).cauchy_(generator=generator) for _ in range(2)])

    assert_as_usual(draw)
    assert was_cut == [True, True]


def test_pieces_that_do_not_join_are_drawn_again_as_one(was_cut):
    def draw():
        torch.randn(1, dtype=torch.float64)  # which makes two values, and holds one back
        return torch.empty(COUNT).log_normal_()

    assert_as_usual(draw)
    assert was_cut == [False]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.empty(COUNT).exponential_(),
        lambda: torch.empty(COUNT, 2)[:, 0].cauchy_(),
        lambda: torch.empty(COUNT, dtype=torch.complex64).normal_(),
        torch.inference_mode()(lambda: torch.empty(COUNT).cauchy_()),
    ],
    ids=["by MKL", "strided", "complex", "for inference"],
)
def test_other_draws_are_as_usual(draw):
    assert_as_usual(draw)


def test_a_tasks_draws_keep_their_numbers(was_cut):
    with drawing_in_pieces(OF_INPUTS), DrawTracer() as tracer:
        torch.empty(COUNT).cauchy_()
        torch.rand(4)
    assert (was_cut, tracer.count) == ([True], 1)


def test_autograd_still_refuses_to_overwrite_a_weight():
    with drawing_in_pieces(EVERY), pytest.raises(RuntimeError, match="requires grad"):
        torch.empty(COUNT, requires_grad=True).uniform_()


@cpu_only
def test_a_tasks_own_seed_is_drawn_in_pieces_too(own_task, was_cut):
    task = own_task(task_code("torch.distributions.Cauchy(0, 2).sample((n,))", "data")).task
    case = Cases(TaskFunctions(task, select_device("cpu")), 0).make({"n": COUNT}, "own", own_seed=31)
    torch.manual_seed(31)
    assert torch.equal(case.inputs.data, torch.distributions.Cauchy(0, 2).sample((COUNT,)))
    assert was_cut == [True]
