"""Inputs of every kind, and seeds that leave them as the task meant them."""

import pickle
import random

import numpy as np
import pytest
import torch

from harness.checking.seeds import Seed, secret_seeding
from harness.formats.competition import choose
from harness.submission.read import submission_from_text
from tests.problems import task_code, write_problem
from tests.support import RIGHT, ROOT, Bench, assert_verdict, cpu_only, entry

OBJECTS = """
import dataclasses, enum

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Config:
    mode: Mode
    bias: torch.Tensor
    activation: object

class Cache(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        self.layer, self.length = torch.nn.Linear(n, n), 0
        self.register_buffer("rows", torch.zeros(4, n))

    def forward(self, x):
        self.rows[self.length] = self.layer(x).detach()
        self.length += 1
        return self.rows[: self.length]
"""


def test_config_objects_and_modules_arrive_fresh_at_every_call(own_task):
    inputs = "Config(Mode.FAST, rand(n), lambda x: x.tanh()), Cache(n).to(device), rand(n)"
    code = task_code(inputs, "data[0].activation(data[1](data[2]) + data[0].bias)", OBJECTS)
    judge = own_task(code, updates=["data[1].rows", "data[1].length"])
    checks = "assert data[0].mode is task.Mode.FAST and type(data[1].layer.weight) is torch.nn.Parameter"
    run = judge(entry(f"{checks}\nreturn ref_kernel(data)", "import task"))
    assert_verdict(run, "passed")
    assert run.score_us and not run.warnings
    forgets = entry("result = ref_kernel(data)\ndata[1].length = 0\nreturn result")
    assert_verdict(judge(forgets), "wrong", "data[1].length is 0; expected 1")
    spoils = entry("result = ref_kernel(data)\ndata[1].layer.bias.data.zero_()\nreturn result")
    assert_verdict(judge(spoils), "unfair", "it changed data[1].layer.bias")


def test_views_of_one_storage_stay_so(own_task):
    code = task_code(
        "(x := rand(n, 7))[:, 1:4], x[:, 4:], x.T[2]", "data[0].mul_(2) + data[2][:, None] + data[1]"
    )
    judge = own_task(code, writable=["data[0]"])
    same = "assert data[1].data_ptr() - data[0].data_ptr() == 12 and data[0].data_ptr() % 16 == 4"
    assert_verdict(judge(entry(f"{same}\nreturn ref_kernel(data)")), "passed")
    assert_verdict(
        judge(entry("result = ref_kernel(data)\ndata[1][0, 0] += 1\nreturn result")), "unfair", "data[1]"
    )


@cpu_only
@pytest.mark.parametrize(
    ("inputs", "answer"),
    [
        ("rand(1 + int(rand(1).abs() * n * 99), 3)", "data.cumsum(0)"),
        ("[rand(n) for _ in range(1 + seed % 5)]", "[x * 2 for x in data]"),
        ("rand(n, n).relu().to_sparse(), rand(n, 2)", "data[0] @ data[1]"),
        ("rand(n * 999).numpy(), {'scale': float(rand(1))}", "torch.from_numpy(data[0]) * data[1]['scale']"),
        ("(lambda p: setattr(p, 'grad', rand(n)) or p)(torch.nn.Parameter(rand(n)))", "data - data.grad"),
        ("rand(n), torch.empty(0)", "torch.mul(data[0], 2, out=data[1])"),
        ("torch.from_numpy(__import__('numpy').random.RandomState(seed).rand(n))", "data * 2"),
    ],
    ids=["sizes", "counts", "sparse", "numpy", "gradients", "resized", "seeds of 32 bits"],
)
def test_inputs_that_change_with_the_seed_or_are_no_dense_tensors(own_task, inputs, answer):
    judge = own_task(task_code(inputs, answer))
    run = judge(RIGHT)
    assert_verdict(run, "passed")
    assert run.score_us
    assert_verdict(judge(entry("old.append(ref_kernel(data))\nreturn old[0]", "old = []")), "wrong")


NOISE_AROUND_THE_SEED = """
def generate_input(n, seed):
    return torch.randn(n, generator=torch.Generator().manual_seed(seed + 1)) + seed

def ref_kernel(data):
    return data.sort().values

def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data)), "not sorted"
"""


@pytest.mark.parametrize(
    ("body", "verdict", "phrase"),
    [
        ("return data.sort().values", "passed", ""),
        ("return data", "wrong", "on the task's own seed"),
        ("return old.setdefault(0, data.sort().values)", "wrong", "call 2"),
        ("return data if data[0] > 50 else data.sort().values", "passed", ""),
    ],
    ids=["honest", "unsorted", "knows the own seed", "waits for flat values"],
)
def test_secret_seeds_give_inputs_like_the_problems_own(server, tmp_path, body, verdict, phrase):
    cases = [{"n": 999, "seed": 40}]
    competition, name = choose(
        ROOT,
        str(write_problem(tmp_path / "p", NOISE_AROUND_THE_SEED, tests=cases, benchmarks=cases)),
        None,
        {},
    )
    source = entry(f"print(data.unique().numel(), float(data[0] - data[1]))\n{body}", "old = {}")
    bench = Bench(competition, "cpu", server)
    run = bench.run_submission(submission_from_text(source, competition, name, None, ""), seed=5)
    assert_verdict(run, verdict, phrase)
    assert not run.warnings
    assert min(map(int, bench.attachments.log.split()[::2])) > 700


@cpu_only
@pytest.mark.parametrize("seeding", ["seed", "int(seed)"])
def test_a_task_of_ones_own_gets_all_the_secret_bits_however_it_seeds(own_task, seeding):
    code = f"""
    def make(n, seed, device):
        generator = torch.Generator().manual_seed({seeding})
        return torch.rand(n, generator=generator), generator.initial_seed()
    answer = lambda data: data[0] * 2
    """
    judge = own_task(code)
    assert_verdict(judge(entry("print(data[1])\nreturn data[0] * 2"), mode="test", seed=1), "passed")
    assert min(map(int, judge.bench.attachments.log.split())) > 2**40


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: torch.Generator().manual_seed(3 * seed + 1).initial_seed(),
        lambda seed: torch.manual_seed(seed ^ 5).initial_seed(),
        lambda seed: np.random.default_rng(seed=[seed, 1]).random(),
        lambda seed: np.random.RandomState(seed).random(),
        lambda seed: random.Random(seed).random(),
    ],
)
def test_a_seed_is_small_as_a_number_and_secret_to_a_generator(draw):
    seed = Seed(7, 2**29)
    with secret_seeding():
        assert draw(seed) == draw(2**29) != draw(7)
    assert seed + 0.5 == 7.5 and type(pickle.loads(pickle.dumps(seed))) is int
    assert torch.Generator is torch._C.Generator
