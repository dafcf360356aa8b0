import pytest
import torch
import torch.nn.functional as F

import reference
import task
from harness.compat.scaled_mm import ScaledMmEmulation


@pytest.fixture
def uses(device):
    uses = []
    emulation = ScaledMmEmulation(device, lambda: uses.append(1))
    yield uses
    emulation._library._destroy()


def operands(device, m=128):
    data = task.group_gemm_input(m, 256, 512, 1, seed=1, device=device, full_range=True)
    a, b, _ = data[0][0]
    blocked = [scales[..., 0].permute(2, 4, 0, 1, 3).flatten() for scales in data[2][0]]
    return [a[..., 0], b[..., 0].T, *blocked], reference.group_gemm(data)[0][..., 0]


@pytest.mark.parametrize("m", [128, 40, 200])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_it_matches_the_reference(device, uses, m, dtype):
    arguments, expected = operands(device, m)
    got = torch._scaled_mm(*arguments, bias=None, out_dtype=dtype, use_fast_accum=True)
    torch.testing.assert_close(got, expected.to(dtype), rtol=1e-3, atol=1e-3)
    assert uses


def test_out_may_be_a_slice_and_a_bias_is_added(device, uses):
    arguments, expected = operands(device)
    c = torch.zeros(2, 128, 256, dtype=torch.float16, device=device).permute(1, 2, 0)
    torch._scaled_mm(*arguments, bias=torch.ones_like(expected[0]), out=c[:, :, 1])
    torch.testing.assert_close(c[:, :, 1], expected + 1, rtol=2e-3, atol=2e-3)
    assert not c[:, :, 0].any()


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, lambda a: a[None], "matrices"),
        (0, lambda a: a[:, :128], "cannot be multiplied"),
        (1, lambda b: b.T, "column-major"),
        (1, lambda b: b[:, :8], "divide by 16"),
        (1, lambda b: b.view(torch.float8_e4m3fn), "both matrices must be FP4"),
        (2, lambda scales: scales[:-4], "must hold 4096"),
        (2, lambda scales: scales.float(), "float8_e4m3fn"),
        (3, lambda scales: scales.view(64, -1).T, "contiguous"),
    ],
)
def test_it_refuses_what_the_real_one_does(device, uses, index, change, message):
    arguments, _ = operands(device)
    arguments[index] = change(arguments[index])
    with pytest.raises(RuntimeError, match=message):
        torch._scaled_mm(*arguments, out_dtype=torch.float16)


def test_fp8_still_goes_to_torch(device, uses):
    a = torch.full((32, 32), 2.0, device=device).to(torch.float8_e4m3fn)
    one, out = torch.ones((), device=device), torch.empty(32, 32, device=device)
    assert (torch._scaled_mm(a, a.T, one, one, out_dtype=torch.float32) == 128).all()
    assert (torch._scaled_mm(a, a.T, one, one, out_dtype=torch.float32, out=out) == 128).all()
    assert not uses


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_it_can_be_captured_in_a_graph(device, uses):
    arguments, expected = operands(device)
    torch._scaled_mm(*arguments, out_dtype=torch.float16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = torch._scaled_mm(*arguments, out_dtype=torch.float16)
    graph.replay()
    torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("whole", [None, 0.25])
def test_the_functional_form_is_emulated_too(device, uses, whole):
    (a, b, scale_a, scale_b), expected = operands(device)
    recipe, scales = [F.ScalingType.BlockWise1x16], [[scale_a], [scale_b]]
    if whole:
        recipe.append(F.ScalingType.TensorWise)
        scales = [[*own, torch.tensor([whole], device=device)] for own in scales]
    swizzles = [F.SwizzleType.SWIZZLE_32_4_4] * 2
    got = F.scaled_mm(a, b, scales[0], recipe, scales[1], recipe, *swizzles, output_dtype=torch.float16)
    torch.testing.assert_close(got, expected * (whole or 1) ** 2, rtol=1e-3, atol=1e-3)
    assert uses
    with pytest.raises(RuntimeError, match="must be SWIZZLE_32_4_4"):
        F.scaled_mm(a, b, scales[0], recipe, scales[1], recipe)
