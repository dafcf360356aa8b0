"""task.py and reference.py against the format's definition, worked out here in plain Python."""

import itertools
import math
import struct

import pytest
import torch

import reference
import task


def e2m1(code):
    sign, exponent, mantissa = code >> 3, code >> 1 & 3, code & 1
    return (-1) ** sign * (2 ** (exponent - 1) * (1 + mantissa / 2) if exponent else mantissa / 2)


def e4m3(code):
    sign, exponent, mantissa = code >> 7, code >> 3 & 15, code & 7
    return (-1) ** sign * (2 ** (exponent - 7) * (1 + mantissa / 8) if exponent else 2**-6 * mantissa / 8)


def codes(tensor):
    return tensor.view(torch.uint8)


def row(packed, scales, index, batch):
    data, scales = codes(packed)[index, :, batch].tolist(), codes(scales)[index, :, batch].tolist()
    return [e2m1(data[k // 2] >> 4 * (k % 2) & 15) * e4m3(scales[k // 16]) for k in range(2 * len(data))]


def dot(a, sfa, b, sfb, i, j, batch):
    return math.fsum(x * y for x, y in zip(row(a, sfa, i, batch), row(b, sfb, j, batch), strict=True))


def half(value):
    return struct.unpack("e", struct.pack("e", value))[0]


def test_a_block_worked_out_from_the_definition():
    packed = torch.tensor([[0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE]], dtype=torch.uint8)
    scale = torch.tensor([[0x44]], dtype=torch.uint8).view(torch.float8_e4m3fn)  # 1.5 * 2**1
    expected = [0, 1.5, 3, 4.5, 6, 9, 12, 18, 0, -1.5, -3, -4.5, -6, -9, -12, -18]
    assert reference.decode(packed, scale).tolist() == [expected]


def test_every_byte_with_every_finite_scale(device):
    finite = torch.tensor([code for code in range(256) if code & 127 != 127], dtype=torch.uint8)
    packed = torch.arange(256, dtype=torch.uint8).repeat(len(finite), 1)
    scales = finite[:, None].repeat(1, 32).view(torch.float8_e4m3fn)
    expected = [row(packed[..., None], scales[..., None], i, 0) for i in range(len(finite))]
    assert reference.decode(packed.to(device), scales.to(device)).tolist() == expected


def test_rounding_to_fp16_happens_once():
    tie = 1 + 2**-11
    values = [
        tie,
        tie + 2**-40,
        tie - 2**-40,
        -tie - 2**-40,
        1 + 3 * 2**-11 - 2**-40,
        2**-25 + 2**-60,
        0,
        65519.999,
    ]
    assert reference.to_half(torch.tensor(values, dtype=torch.float64)).tolist() == [half(v) for v in values]


def test_shapes_dtypes_and_strides(device):
    a, b, sfa, sfb, sfa_permuted, sfb_permuted, c = task.gemv_input(256, 512, 3, seed=1, device=device)
    fp4, fp8 = torch.float4_e2m1fn_x2, torch.float8_e4m3fn
    assert [(t.dtype, t.shape, t.stride()) for t in (a, b, sfa, sfb, sfa_permuted, sfb_permuted, c)] == [
        (fp4, (256, 256, 3), (256, 1, 65536)),
        (fp4, (128, 256, 3), (256, 1, 32768)),
        (fp8, (256, 32, 3), (32, 1, 8192)),
        (fp8, (128, 32, 3), (32, 1, 4096)),
        (fp8, (32, 4, 2, 4, 8, 3), (16, 4, 4096, 1, 512, 8192)),
        (fp8, (32, 4, 1, 4, 8, 3), (16, 4, 4096, 1, 512, 4096)),
        (torch.float16, (256, 1, 3), (1, 1, 256)),
    ]
    assert 0.8 < c.float().std() < 1.2


def test_the_dual_tuple_is_in_order():
    data = task.dual_gemm_input(128, 256, 256, 1, seed=1, device="cpu")
    assert [t.shape[0] for t in data[:6]] == [128, 256, 256] * 2
    assert (data[9].shape, data[9].stride()) == ((128, 256, 1), (256, 1, 32768))
    for plain, permuted in zip(data[3:6], data[6:9], strict=True):
        assert torch.equal(codes(plain)[:32, :4, 0], codes(permuted)[:, 0, 0, :, 0, 0])


def test_permuted_scales_sit_where_the_definition_says():
    _, _, sfa, _, permuted, _, _ = task.gemm_input(256, 128, 256, 2, seed=2, device="cpu", full_range=True)
    plain, permuted = codes(sfa).numpy(), codes(permuted).numpy()
    for i, j, l in itertools.product(*map(range, sfa.shape)):
        assert permuted[i % 32, i % 128 // 32, i // 128, j % 4, j // 4, l] == plain[i, j, l]


def test_groups_have_cpu_scales_and_usable_padding(device):
    operands, scales, permuted, sizes = task.group_gemm_input([40, 130], 128, [256, 512], 2, 3, device)
    assert sizes == [(40, 128, 256, 1), (130, 128, 512, 1)]
    assert {t.device.type for pair in scales for t in pair} == {"cpu"}
    assert {t.device.type for group in operands + permuted for t in group} == {device.type}
    assert permuted[1][0].shape == (32, 4, 2, 4, 8, 1)
    assert set(permuted[1][0].float().unique().tolist()) == {1, 2}


@pytest.mark.parametrize(
    ("generate", "allowed_bytes", "allowed_scales"),
    [
        (lambda d: task.gemv_input(128, 512, 1, 4, d)[0:3:2], range(4), [0, 1, 2]),
        (lambda d: task.gemm_input(128, 128, 512, 1, 4, d)[0:3:2], range(256), [0, 1, 2, 3]),
        (lambda d: task.dual_gemm_input(512, 128, 8192, 1, 4, d)[0:4:3], None, map(e4m3, range(0x39))),
        (lambda d: [part[0][0] for part in task.group_gemm_input(128, 128, 512, 1, 4, d)[:2]], None, [1, 2]),
    ],
    ids=["gemv", "gemm", "dual", "group"],
)
def test_the_competitions_values(generate, allowed_bytes, allowed_scales):
    packed, scales = generate("cpu")
    assert set(codes(packed).unique().tolist()) == set(allowed_bytes or (byte & 0xBB for byte in range(256)))
    assert set(scales.float().unique().tolist()) == set(allowed_scales)


def test_full_range_values_use_every_code_and_stay_inside_fp16(device):
    data = task.dual_gemm_input(128, 128, 16384, 1, seed=5, device=device, full_range=True)
    assert len(codes(data[0]).unique()) == 256
    assert len(data[3].float().unique()) > 20
    assert 50 < reference.dual_gemm(data).abs().max() < 5000


def test_a_seed_fixes_the_values_and_leaves_the_global_generator(device):
    state = torch.get_rng_state()
    first, again, other = (codes(task.gemv_input(128, 64, 1, seed, device)[0]) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("full_range", [False, True])
def test_references_against_plain_sums(device, full_range, monkeypatch):
    monkeypatch.setattr(reference, "PIECE_ELEMENTS", 100 * 256)  # so that pieces are uneven
    given = {"seed": 6, "device": device, "full_range": full_range}
    points = [(0, 0, 0), (127, 101, 1), (100, 7, 1)]

    data = a, b, sfa, sfb, *_ = task.gemv_input(128, 256, 2, **given)
    for i, _, l in points:
        assert reference.gemv(data)[i, 0, l] == half(dot(a, sfa, b, sfb, i, 0, l))

    data = a, b, sfa, sfb, *_ = task.gemm_input(128, 128, 256, 2, **given)
    for point in points:
        assert reference.gemm(data)[point] == half(dot(a, sfa, b, sfb, *point))

    data = a, b1, b2, sfa, sfb1, sfb2, *_ = task.dual_gemm_input(128, 128, 256, 2, **given)
    for point in points:
        x, y = dot(a, sfa, b1, sfb1, *point), dot(a, sfa, b2, sfb2, *point)
        assert reference.dual_gemm(data)[point] == half(x / (1 + math.exp(-x)) * y)

    data = task.group_gemm_input([40, 72], 128, 256, 2, **given)
    for got, (a, b, _), (sfa, sfb) in zip(reference.group_gemm(data), data[0], data[1], strict=True):
        assert got[39, 5, 0] == half(dot(a, sfa, b, sfb, 39, 5, 0))
