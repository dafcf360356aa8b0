"""Tasks made at random: the reference always passes, and one element moved past the tolerance never does."""

import random

import pytest

from tests.support import assert_verdict, cpu_only, entry

TASK = """
import collections, dataclasses, random

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
BYTES = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2, torch.int8, torch.uint8]
WHOLE = [torch.bool, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint64]
Pair = collections.namedtuple("Pair", "left right")

@dataclasses.dataclass
class Box:
    item: object
    label: str = "box"

def tensor(plan, n, device):
    dtype, shape = plan.choice(FLOATS + BYTES + WHOLE), [n, *plan.choices(range(1, 5), k=plan.randrange(3))]
    if dtype in FLOATS:
        x = torch.randn(shape, device=device).to(dtype)
        for special in plan.sample([torch.nan, torch.inf, -torch.inf, -0.0], plan.randrange(4)):
            x.view(-1)[plan.randrange(n)] = special
    else:
        shape[-1] *= dtype.itemsize
        x = torch.randint(2 if dtype == torch.bool else 256, shape, device=device).byte().view(dtype)
    return view(plan, x)

def view(plan, x):
    views = [x, x[1:], x[::2], x.permute(*reversed(range(x.dim()))), x[None].expand(2, *x.shape)]
    return plan.choice([it for it in views if it.numel()])

def nest(plan, items):
    if len(items) == 1:
        return plan.choice([items[0], items[0], Box(items[0]), [items[0], 3]])
    cut = plan.randrange(1, len(items))
    parts = nest(plan, items[:cut]), nest(plan, items[cut:])
    return plan.choice([parts, [*parts], dict(zip("ab", parts)), Pair(*parts)])

def leaves(it):
    parts = vars(it) if isinstance(it, Box) else it
    parts = parts.values() if isinstance(parts, dict) else parts if isinstance(parts, (tuple, list)) else ()
    return [it] if torch.is_tensor(it) else [leaf for part in parts for leaf in leaves(part)]

def bits(x):
    return x.view({1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.element_size()])

def make(n, seed, device):
    plan = random.Random(PLAN)
    items = [tensor(plan, n, device) for _ in range(plan.randrange(1, 4))]
    items += [view(plan, plan.choice(items)) for _ in range(plan.randrange(3))]
    state = torch.randn(n, 4, device=device)
    return nest(plan, items), state[:, plan.randrange(2) :: 2], state[:, plan.randrange(2) :: 2]

def answer(data):
    plan = random.Random(PLAN + 1)
    if UPDATES:
        data[1].mul_(3)
    outputs = [view(plan, bits(x).flip(0).view(x.dtype)) for x in leaves(data[0])]
    return nest(plan, [*outputs, data[2] + 1])

def spoil(data, result):
    plan, outputs = random.Random(PLAN + 2), [*leaves(result), *([data[1]] if UPDATES else [])]
    x = plan.choice(outputs)
    at = tuple(plan.randrange(size) for size in x.shape)
    if x.dtype in FLOATS:
        value, step = x[at].item(), 0.0011 + torch.finfo(x.dtype).eps
        x[at] = value + 0.00002 + step * abs(value) if abs(value) < torch.inf else 1
    elif x.is_floating_point():  # a code that is far from it, and is no NaN
        bits(x)[at] = 0x20 if bits(x)[at] & 0x7F != 0x20 else 0x31
    else:
        bits(x)[at] ^= 1
    return result
"""


@cpu_only
@pytest.mark.parametrize("plan", range(0, 100, 4))
@pytest.mark.slow
def test_the_reference_passes_and_one_wrong_element_does_not(own_task, plan):
    updates = ["data[1]"] if random.Random(plan).random() < 0.5 else []
    judge = own_task(f"PLAN, UPDATES = {plan}, {updates}{TASK}", updates=updates)
    mode = "test" if plan % 20 else "leaderboard"
    assert_verdict(judge(entry("return ref_kernel(data)"), seed=plan, mode=mode), "passed")
    spoiled = entry("return task.spoil(data, ref_kernel(data))", "import task")
    assert_verdict(judge(spoiled, seed=plan, mode="test"), "wrong", "at test shape n=8, call 1")


@pytest.mark.gpu
@pytest.mark.parametrize("bench", ["gpu"], indirect=True)
@pytest.mark.parametrize("plan", [0, 20, 40])
def test_the_same_on_a_gpu(own_task, plan):
    test_the_reference_passes_and_one_wrong_element_does_not(own_task, plan)
