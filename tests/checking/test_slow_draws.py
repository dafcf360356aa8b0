"""Slow random draws are spread over the cores, and give what a task meant."""

import pytest
import torch

from harness.checking.cases import Cases
from harness.checking.slow_draws import drawing_in_pieces
from harness.checking.task_functions import TaskFunctions
from harness.device.select import select_device
from tests.problems import task_code
from tests.support import cpu_only

PIECE = 10_000
COUNT = 20 * PIECE + 7


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("harness.checking.slow_draws.PIECE_ELEMENTS", PIECE)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize(
    ("sampler", "arguments"),
    [("cauchy_", (3, 2)), ("exponential_", (0.1,)), ("geometric_", (0.01,)), ("log_normal_", (1, 0.5))],
)
def test_pieces_differ_from_each_other_and_have_the_usual_distribution(sampler, arguments):
    usual = getattr(torch.empty(COUNT), sampler)(*arguments, generator=seeded(0))
    with drawing_in_pieces():
        drawn = getattr(torch.full((COUNT,), torch.nan), sampler)(*arguments, generator=seeded(0))
    assert not torch.equal(drawn, usual) and not drawn.isnan().any()
    assert len({tuple(piece[:7].tolist()) for piece in drawn.split(PIECE)}) == 21
    shares = torch.tensor([0.3, 0.5, 0.7, 0.9])
    torch.testing.assert_close(drawn.quantile(shares), usual.quantile(shares), rtol=0.04, atol=0)


def test_a_seed_gives_the_same_values_with_any_number_of_cores(monkeypatch):
    def draw(cores, seed):
        monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
        with drawing_in_pieces():
            return torch.empty(COUNT).cauchy_(sigma=2, generator=seeded(seed))

    assert torch.equal(draw(1, 5), draw(7, 5)) and not torch.equal(draw(7, 5), draw(7, 6))


@pytest.mark.parametrize(
    ("make", "mode"),
    [
        (lambda: torch.empty(PIECE), torch.no_grad),
        (lambda: torch.empty(COUNT, 2)[:, 0], torch.no_grad),
        (lambda: torch.empty(COUNT, requires_grad=True), torch.no_grad),
        (lambda: torch.empty(COUNT), torch.inference_mode),
    ],
    ids=["small", "strided", "a weight", "for inference"],
)
def test_other_tensors_are_filled_as_usual(make, mode):
    with mode():
        usual = make().cauchy_(generator=seeded(0))
        with drawing_in_pieces():
            assert torch.equal(make().cauchy_(generator=seeded(0)), usual)


@cpu_only
def test_only_a_secret_seed_is_drawn_in_pieces(own_task, capsys):
    drawing = "print('seed', seed) or torch.distributions.Cauchy(0, 2).sample((n,))"
    task = own_task(task_code(drawing, "data")).task
    cases, shape = Cases(TaskFunctions(task, select_device("cpu")), 0), {"n": COUNT}

    def is_as_usual(case):
        torch.manual_seed(int(capsys.readouterr().err.split()[-1]) % 2**32)
        return torch.equal(case.inputs.data, torch.distributions.Cauchy(0, 2).sample((COUNT,)))

    assert not is_as_usual(cases.make(shape, "secret"))
    assert is_as_usual(cases.make(shape, "own", own_seed=31))
