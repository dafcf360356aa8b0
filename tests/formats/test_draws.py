"""The random inputs of SOL-ExecBench's problems. benchmarks/originals.py holds them against its own code."""

import pytest
import torch

from harness.checking.task_functions import TaskFunctions
from harness.device.select import select_device
from harness.formats.competition import choose
from harness.formats.sol_execbench.draws import draw_by_name
from tests.formats.definitions import write_problem

SQUARE = (100, 100)


def draw(name, description="", sizes=SQUARE, dtype=torch.float32):
    torch.manual_seed(0)
    return draw_by_name(name, description, sizes, dtype, "cpu")


@pytest.mark.parametrize(
    ("name", "description", "mean", "deviation"),
    [
        *((name, "", 0, 1) for name in ("x", "freqs_cos", "weighted", "padding_mask", "norm_out_bias")),
        *((name, "", 0, 0.1) for name in ("weight", "weight2", "expert_weights", "up_projs", "fc_weight1")),
        ("norm_proj_weight", "", 0, 0.1),
        ("ln_norm2_weight", "", 1, 0),
        ("layernorm_bias", "", 0, 0),
        ("keep_mask", "Binary, for dropout", 0.5, 0.5),
        ("x_mask", "", 0.5, 0.5),
        ("rope_cos", "", 0.607, 0.447),
        ("sin_cached", "", 0, 0.658),
        ("rstd1", "", 0.898, 0.603),
        ("A", "", -0.5, 0.288),
        ("A_log", "", -3, 1.155),
        ("g", "", -2.5, 1.443),
    ],
)
def test_a_name_or_a_description_chooses_the_distribution(name, description, mean, deviation):
    values = draw(name, description)
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.03)


@pytest.mark.parametrize(("name", "description"), [("routing_weights", ""), ("p", "Output of the softmax")])
def test_probabilities_sum_to_one(name, description):
    assert torch.allclose(draw(name, description).sum(1), torch.ones(100))


def test_a_mask_is_causal_only_if_it_is_square():
    lowest = torch.finfo(torch.bfloat16).min
    assert draw("attention_mask", sizes=(2, 2), dtype=torch.bfloat16).tolist() == [[0, lowest], [0, 0]]
    assert draw("bias", "A causal attention mask").tril().eq(0).all()
    assert draw("attention_mask", sizes=(5, 100)).unique().tolist() == [0, 1]


def test_a_cumulative_decay_falls():
    assert draw("A_cumsum").diff().le(0).all()


def test_small_types_ignore_the_name():
    assert draw("weight", dtype=torch.float8_e4m3fn).float().abs().max() == 2
    integers = draw("x_mask", dtype=torch.int32)
    assert (integers.min(), integers.max()) == (-1024, 1023)
    packed = draw("weight", dtype=torch.float4_e2m1fn_x2).view(torch.uint8)
    assert packed.shape == (100, 50)
    assert (packed & 7).eq(0).float().mean() == pytest.approx(0.197, abs=0.02)  # normal, and under 0.25


def test_a_workload_takes_descriptions_and_custom_inputs_from_its_definition(tmp_path):
    matrix = {"shape": ["m", "twice"], "dtype": "float32"}
    inputs = {"p": matrix | {"description": "softmax output"}, "own": matrix}
    workloads = [{"uuid": it, "axes": {"m": 64}, "inputs": {"own": {"type": "custom"}}} for it in "ab"]
    reference = (
        "import torch\ndef run(*_): pass\ndef make(axes, device): return {'own': torch.ones(axes['twice'])}"
    )
    folder = write_problem(
        tmp_path, workloads, inputs=inputs, reference=reference, custom_inputs_entrypoint="make"
    )
    task = choose(tmp_path, str(folder), None, {})[0].task("scaled")
    assert task.shapes["cpu"].benchmarks == ({"m": 64, "workload": 1}, {"m": 64, "workload": 2})
    drawn = TaskFunctions(task, select_device("cpu")).generate({"m": 64, "workload": 2}, 1).data["inputs"]
    assert torch.allclose(drawn["p"].sum(1), torch.ones(64)) and len(drawn["own"]) == 100
