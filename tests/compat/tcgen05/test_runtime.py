"""The runtime's own source, compiled for the CPU. test_cutlass.py holds it to NVIDIA's layouts on a GPU."""

import numpy as np
import pytest

from harness.compat.tcgen05.faults import WORDS, fault_names
from tests.compat.tcgen05.cluster import (
    A_COLUMN,
    A_START,
    B_START,
    BARRIER,
    NO_MULTICAST,
    ONES,
    PLAIN,
    SFA,
    SFB,
    SITE,
    Cluster,
    descriptor,
)
from tests.compat.tcgen05.formats import bits_of, draw, draw_scales, packed
from tests.cuda_entries import needs_compiler

pytestmark = needs_compiler
TYPE_CODES = {
    "f16": 0,
    "bf16": 1,
    "tf32": 2,
    "u8": 0,
    "s8": 1,
    "e4m3": 0,
    "e5m2": 1,
    "e2m3": 3,
    "e3m2": 4,
    "e2m1": 5,
}
SWIZZLE_MODES = {16: 0, 32: 6, 64: 4, 128: 2}


def swizzle(addresses, width, atom=16):
    """CuTe's Swizzle<B, 4, 3>, or with atoms of 32 bytes its Swizzle<2, 5, 2>."""
    return addresses ^ ((addresses >> 2 & 0x60) if atom == 32 else (addresses >> 3 & (width - 16)))


def place(shared, start, rows, width, mn_major, value_bytes):
    """Lay out rows of 32 bytes as the PTX ISA's canonical layouts have them, and return the descriptor."""
    row, byte = np.indices(rows.shape)
    if not mn_major:
        leading, stride = 128, 8 * max(width, 32)
        offsets = row // 8 * stride + row % 8 * width + byte // width * leading + byte % width
        shared[swizzle(start + offsets, width)] = rows
        return descriptor(start, leading, stride, SWIZZLE_MODES[width])
    atom, depth = (32, 4) if value_bytes == 4 else (16, 8)
    k, along = byte // value_bytes, row * value_bytes + byte % value_bytes
    k_step, row_step = depth * width, 32 // value_bytes * width
    offsets = along // width * row_step + along % width + k // depth * k_step + k % depth * width
    shared[swizzle(start + offsets, width, atom)] = rows
    steps = (k_step, row_step) if width == 16 else (row_step, k_step)
    return descriptor(start, *steps, 1 if atom == 32 else SWIZZLE_MODES[width])


def row_bytes(codes, name, is_packed, in_tensor_memory=False):
    bits = bits_of(name)
    if is_packed or bits >= 8:
        return packed(codes, bits)
    if in_tensor_memory:
        return (codes << (6 - bits)).astype(np.uint8)
    chunks = packed(codes.reshape(len(codes), 2, 16), bits)
    return np.pad(chunks, [(0, 0), (0, 0), (0, 16 - chunks.shape[2])], constant_values=0xAA).reshape(-1, 32)


def lanes_of(m, ctas):
    """For each half of N, the lanes that hold one CTA's rows."""
    rows = np.arange(m // ctas)
    return [rows // 16 * 32 + rows % 16] * 2 if m == 64 else [rows, rows + 64 * (len(rows) == 64)]


@pytest.mark.parametrize(("ctas", "m"), [(1, 64), (1, 128), (2, 128), (2, 256)])
@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "width", "form"),
    [
        ("f16", "f16", "f16", 16, "negated"),
        ("f16", "bf16", "bf16", 64, "MN-major"),
        ("f16", "f16", "f16", 16, "MN-major"),
        ("f16", "bf16", "bf16", 32, "A in tensor memory"),
        ("tf32", "tf32", "tf32", 128, "MN-major"),
        ("f8f6f4", "e4m3", "e2m1", 128, ""),
        ("f8f6f4", "e2m3", "e3m2", 64, "A in tensor memory"),
        ("f8f6f4", "e5m2", "e4m3", 32, "MN-major"),
        ("i8", "s8", "u8", 128, "MN-major"),
        ("mxf8f6f4", "e2m1", "e2m3", 128, "A in tensor memory"),
        ("mxf4", "e2m1", "e2m1", 64, "negated"),
        ("mxf4nvf4", "e2m1", "e2m1", 128, ""),
    ],
)
def test_an_mma_adds_the_product(library, kind, a_type, b_type, width, form, ctas, m):
    scaled, is_packed, n = kind.startswith("mx"), kind.startswith("mxf4"), 128
    m = max(m, 128) if scaled else m
    cluster, random = Cluster(library, ctas), np.random.default_rng(m)
    value_bytes, mn_major = max(1, bits_of(a_type) // 8), form == "MN-major"
    k, count = 64 if is_packed else 32 // value_bytes, {"mxf4": 2, "mxf4nvf4": 4}.get(kind, 1)
    (a_codes, a), (b_codes, b) = draw(a_type, (m, k), random), draw(b_type, (n, k), random)
    scale_type, first_scale = "ue4m3" if count == 4 else "ue8m0", 4 - count
    (sfa_codes, sfa), (sfb_codes, sfb) = (draw_scales(scale_type, (rows, 4), random) for rows in (m, n))
    split = (ctas, m) == (2, 128)
    for rank, (a_rows, b_rows) in enumerate(
        zip(np.split(a_codes, ctas), np.split(b_codes, ctas), strict=True)
    ):
        shared, cells = cluster.shared[rank], cluster.cells(rank)
        a_operand = place(shared, A_START, row_bytes(a_rows, a_type, is_packed), width, mn_major, value_bytes)
        b_operand = place(shared, B_START, row_bytes(b_rows, b_type, is_packed), width, mn_major, value_bytes)
        for lanes in lanes_of(m, ctas) if form == "A in tensor memory" else ():
            a_operand = A_COLUMN
            cells[lanes, A_COLUMN : A_COLUMN + 8] = row_bytes(a_rows, a_type, is_packed, True).view(np.uint32)
        for quarter in range(4):
            own_sfb = np.split(sfb_codes, 2)[quarter // 2] if split else sfb_codes
            for column, codes in ((SFA, np.split(sfa_codes, ctas)[rank]), (SFB, own_sfb)):
                words = packed(codes, 8).view(np.uint32).reshape(-1, 32).T
                cells[32 * quarter : 32 * quarter + 32, column : column + words.shape[1]] = words

    types = (1, 1) if is_packed else (TYPE_CODES[a_type], TYPE_CODES[b_type])
    word = (
        types[0] << 7
        | types[1] << 10
        | (form == "negated") << 14
        | mn_major * 3 << 15
        | n // 8 << 17
        | m // 16 << 24
    )
    word |= (count != 4) << 23 | first_scale << 4 | first_scale << 29 if scaled else (1 + (kind == "i8")) << 4
    for accumulate in (0, 1):
        cluster.mma(kind, a_operand, b_operand, word, accumulate, scale_count=count)

    if scaled:
        a, b = (x * s[:, first_scale:].repeat(k // count, 1) for x, s in ((a, sfa), (b, sfb)))
    wanted = (-2 if form == "negated" else 2) * a @ b.T
    assert not cluster.faults
    for rank, rows in enumerate(np.split(wanted, ctas)):
        for half, lanes in enumerate(lanes_of(m, ctas)):
            first = 0 if split else half * n // 2
            got = cluster.cells(rank)[lanes, first : first + n // 2].view(
                np.int32 if kind == "i8" else np.float32
            )
            np.testing.assert_allclose(got, np.split(rows, 2, axis=1)[half], rtol=1e-5, atol=1e-4)


@pytest.fixture
def cta(library):
    cluster = Cluster(library, 1, columns=32)
    cluster.shared[0, A_START:].view(np.float16)[:] = 1
    return cluster


def test_an_mma_can_scale_its_sums_skip_lanes_and_sum_in_fp16(cta):
    cta.mma("f16", ONES, ONES, PLAIN)
    cta.mma("f16", ONES, ONES, PLAIN, accumulate=1, shift=2, disabled=(0b10, 0, 0, 1 << 31, 0, 0, 0, 0))
    assert [*cta.cells()[[0, 1, 126, 127], 3].view(np.float32)] == [20, 16, 20, 16]
    for accumulate in (0, 1):
        cta.mma("f16", ONES, ONES, PLAIN & ~0x30, accumulate, d=16)
    assert cta.cells()[5, 16] == np.float16(32).view(np.uint16)


@pytest.mark.parametrize(
    ("spread", "rows"),
    [
        (0, range(128)),
        (2, [*range(32)] * 4),
        (3, [*range(64)] * 2),
        (4, [*range(32)] * 2 + [*range(32, 64)] * 2),
    ],
)
def test_a_copy_spreads_rows_over_lanes_and_a_shift_moves_them(cta, spread, rows):
    words = np.arange(128 * 8, dtype=np.uint32).reshape(128, 8)
    cta.call(
        "cp", 1, 8, place(cta.shared[0], A_START, words.view(np.uint8), 32, False, 1), spread, 2, 8, SITE
    )
    assert (cta.cells()[:, 8:16] == words[[*rows]]).all()
    cta.call("shift", 1, 8, SITE)
    assert (cta.cells()[:, 8:16] == words[[rows[lane + (lane % 32 < 31)] for lane in range(128)]]).all()


@pytest.mark.parametrize("is_packed", [0, 1])
@pytest.mark.parametrize("shape", range(5))
def test_a_store_fills_a_block_of_the_warps_quarter_and_a_load_gets_it_back(cta, shape, is_packed):
    values, loaded = np.arange(32 * 4, dtype=np.uint32).reshape(32, 4) * 0x10001, np.zeros((32, 4), np.uint32)
    untouched = cta.cells()[0, 0].copy()
    for name, registers in (("st", values), ("ld", loaded)):
        for thread in range(32):
            cta.call(
                name, registers[thread], 4, 2, shape, is_packed, 4 << is_packed, SITE, thread=192 + thread
            )
    lanes = 16 if shape else 32
    written = cta.cells() != untouched
    assert (
        written[64 : 64 + lanes, 2 : 2 + (128 // lanes << is_packed)].all()
        and written.sum() == 128 << is_packed
    )
    assert (loaded == values).all() and not cta.faults


def test_sums_are_nan_until_their_commit_is_waited_for(library):
    pair = Cluster(library, 2)
    pair.shared[:, A_START:].view(np.float16)[:] = 1
    pair.mma("f16", ONES, ONES, PLAIN + (8 << 24))
    pair.call("commit", 2, BARRIER, 0b11, SITE)
    pair.call("waited", BARRIER + 8, 1, SITE)
    assert np.isnan(pair.load(0, rank=1)) and [fault.name for fault in pair.faults] == ["not_waited_for"]
    pair.call("waited", BARRIER, 1, SITE)
    assert pair.load(0, rank=1) == 16 and [*pair.machine[3:5]] == [1, 1]


def wait_long(cta):
    return any(cta.call("waited", BARRIER, 0, SITE) < 0 for _ in range(3100))


FP4 = 1 << 7 | 1 << 10 | 2 << 17 | 1 << 27
INTEGERS = 2 << 4 | 2 << 17 | 8 << 24
MISTAKES = {
    "past_the_end": lambda cta: cta.mma("f16", ONES, ONES, PLAIN, d=500),
    "bad_allocation_size": lambda cta: cta.call("alloc", 0x400, 16, SITE),
    "odd_allocation_size": lambda cta: cta.call("alloc", 0x400, 96, SITE),
    "allocation_after_relinquish": lambda cta: [
        cta.call("relinquish_alloc_permit"),
        cta.call("alloc", 0, 32, SITE),
    ],
    "endless_allocation": lambda cta: cta.call("alloc", 0x400, 512, SITE),
    "free_of_unallocated": lambda cta: cta.call("dealloc", 0, 64, SITE),
    "never_freed": lambda cta: cta.call("leave"),
    "bad_swizzle": lambda cta: cta.mma("f16", ONES | 3 << 61, ONES, PLAIN),
    "descriptor_version": lambda cta: cta.mma("f16", ONES, ONES ^ 1 << 46 | 1 << 32, PLAIN),
    "outside_shared_memory": lambda cta: cta.mma("f16", descriptor(A_START, stride=1 << 16), ONES, PLAIN),
    "only_on_sm103": lambda cta: cta.mma("mxf4nvf4", ONES, ONES, FP4 | 1 << 31),
    "bad_shape": lambda cta: cta.mma("f16", ONES, ONES, PLAIN + (8 << 24)),
    "bad_type": lambda cta: cta.mma("tf32", ONES, ONES, PLAIN),
    "bad_transpose": lambda cta: cta.mma("mxf4nvf4", ONES, ONES, FP4 | 1 << 15),
    "bad_accumulator": lambda cta: cta.mma("f16", ONES, ONES, PLAIN & ~0x30 | 1 << 7 | 1 << 10),
    "bad_negation": lambda cta: cta.mma("i8", ONES, ONES, INTEGERS | 1 << 13),
    "bad_transposed_shape": lambda cta: cta.mma("f8f6f4", ONES, ONES, PLAIN + (1 << 17) | 1 << 16),
    "bad_transposed_swizzle": lambda cta: cta.mma("tf32", ONES, ONES, PLAIN | 2 << 7 | 2 << 10 | 1 << 15),
    "overlapping_rows": lambda cta: cta.call("cp", 1, 8, descriptor(A_START, stride=16), 2, 1, 8, SITE),
    "bad_scales": lambda cta: cta.mma("mxf4", ONES, ONES, FP4, scale_count=2),
    "reserved_bits": lambda cta: cta.mma("f16", ONES, ONES, PLAIN | 1 << 6),
    "no_peer": lambda cta: cta.call("commit", 2, BARRIER, NO_MULTICAST, SITE),
    "outside_allocation": lambda cta: cta.mma("f16", ONES, ONES, PLAIN, d=24),
    "never_written": lambda cta: cta.mma("f16", ONES, ONES, PLAIN, accumulate=1),
    "not_waited_for": lambda cta: [cta.mma("f16", ONES, ONES, PLAIN), cta.load(15)],
    "endless_wait": wait_long,
    "misaligned_copy": lambda cta: copy_tile(
        cta, tensor_map(np.zeros((4, 64), np.uint8), 11, (64, 4)), 0x440
    ),
    "unsupported_tensor_map": lambda cta: copy_tile(
        cta, tensor_map(np.zeros((4, 64), np.uint8), 11 | 16, (64, 4))
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_is_named(cta, name):
    MISTAKES[name](cta)
    assert [(fault.name, fault.site) for fault in cta.faults] == [(name, SITE)]


def test_time_in_which_another_process_has_the_gpu_is_no_hang(cta):
    """On this machine, a second passes between any two looks."""
    for _ in range(100):
        cta.call("waited", BARRIER, 0, SITE)
    assert not cta.faults


@pytest.mark.parametrize(("n", "is_allowed"), [(24, True), (40, False), (48, True)])
def test_integers_take_n_in_steps_of_16_above_32(library, n, is_allowed):
    cta = Cluster(library, 1)
    cta.mma("i8", ONES, ONES, INTEGERS & ~(63 << 17) | n // 8 << 17)
    assert [fault.name for fault in cta.faults] == ([] if is_allowed else ["bad_shape"])


def test_a_transposed_matrix_of_halves_cannot_have_atoms_of_32_bytes(cta):
    cta.mma("f16", descriptor(A_START, mode=1), ONES, PLAIN | 1 << 15)
    assert [fault.name for fault in cta.faults] == ["bad_transposed_swizzle"]


@pytest.mark.parametrize("columns", [136, 144])
def test_an_allocation_is_rounded_down_to_whole_units_as_on_a_b200(library, columns):
    cta = Cluster(library, 1, columns)
    cta.mma("f16", ONES, ONES, PLAIN, d=112)
    assert [fault.text.partition(";")[0] for fault in cta.faults] == [
        f"asks for {columns} columns, and like a B200 gets 128"
    ]
    cta.mma("f16", ONES, ONES, PLAIN, d=128)
    assert cta.call("dealloc", 0, columns, SITE) != -1 and cta.call("leave") != -1
    assert {fault.name for fault in cta.faults} == {"odd_allocation_size", "outside_allocation"}


def test_each_fault_has_words():
    assert {*WORDS} == {*fault_names()[1:]} == {*MISTAKES, "too_many_ctas", "race"}


def test_a_sound_kernel_is_told_nothing(cta):
    cta.mma("f16", ONES, ONES, PLAIN)
    cta.call("commit", 1, BARRIER, NO_MULTICAST, SITE)
    cta.call("waited", BARRIER, 1, SITE)
    assert (cta.load(0, 16, thread=77) == 16).all()
    cta.call("dealloc", 0, 32, SITE)
    assert cta.call("leave") != -1 and not cta.faults


def tensor_map(tensor, type_code, box, swizzle_code=0):
    """A map of a matrix of bytes, with the fields that tensor_map_fields.h names."""
    words, bits = np.zeros(32, np.uint32), {11: 4, 12: 4, 13: 6}.get(type_code, 8)
    words[:2].view(np.uint64)[0] = tensor.ctypes.data
    words[2:4] = 1 << 4 | type_code << 7 | swizzle_code << 13, tensor.strides[0] // 16
    words[8:10] = tensor.shape[1] * 8 // bits - 1, len(tensor) - 1
    words.view(np.uint8)[55:57] = box[0] - 1, box[1] - 1
    return words


def copy_tile(cluster, words, to=A_START, corner=(0, 0), mask=NO_MULTICAST, group=1, rank=0):
    return cluster.call(
        "tensor_load", words, np.array(corner, np.int32), to, BARRIER, mask, group, SITE, rank=rank
    )


@pytest.mark.parametrize(("type_code", "count", "chunk_bytes"), [(11, 256, 16), (12, 128, 8), (13, 128, 12)])
def test_a_tile_of_small_values_is_padded_swizzled_and_zero_outside(cta, type_code, count, chunk_bytes):
    tensor = np.random.default_rng(0).integers(1, 256, (12, 16 * chunk_bytes), np.uint8)
    assert copy_tile(cta, tensor_map(tensor, type_code, (count, 16), 3), corner=(count, -2)) == 1
    wanted = np.zeros((16, 8, 16), np.uint8)
    wanted[2:14, :, :chunk_bytes] = tensor.reshape(12, 16, -1)[:, 8:]
    assert (cta.shared[0, swizzle(A_START + np.arange(2048), 128)] == wanted.ravel()).all()
    assert cta.machine[7] == 16 * 8 * chunk_bytes


def test_only_a_pairs_copy_of_plain_bytes_is_taken_from_the_engine_and_it_tells_the_leaders(library):
    cluster, tensor = Cluster(library, 4), np.full((4, 64), 9, np.uint8)
    words = tensor_map(tensor, 0, (64, 4))
    assert copy_tile(cluster, words) == 0
    assert copy_tile(cluster, words, A_START | 1 << 24, mask=0b1010, group=2, rank=1) == 1
    assert [*cluster.shared[:, A_START + 255]] == [0, 9, 0, 9] and [*cluster.machine[7:11]] == [
        256,
        0,
        256,
        0,
    ]
