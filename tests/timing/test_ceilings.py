import pytest
import torch

from harness.compat.scaled_mm import ScaledMmEmulation
from harness.device.select import select_device
from harness.timing.ceilings import Ceilings, fp4_product, kept_ceilings
from tests.support import RIGHT

CEILINGS = Ceilings([100, 200, 400], [2, 3, 7], {"fp16": 1000, "fp32": 100})


@pytest.mark.parametrize(
    ("operations", "read_bytes", "expected"),
    [(0, 1, (2, "memory")), (0, 150, (2.5, "memory")), (0, 800, (15, "memory")), (4000, 200, (4, "compute"))],
)
def test_the_floor_is_the_slower_of_reading_and_multiplying(operations, read_bytes, expected):
    assert CEILINGS.floor(operations, read_bytes, [torch.float16]) == expected


@pytest.mark.parametrize(
    ("dtypes", "floor_us"),
    [
        ([torch.float32, torch.int64], 80),
        ([torch.float32, torch.bfloat16], 8),
        ([torch.float16, torch.float8_e4m3fn, torch.float4_e2m1fn_x2], 8),
        ([torch.float16, torch.float8_e4m3fn], 0),
        ([torch.float64], 0),
    ],
)
def test_the_rate_is_that_of_the_tasks_dtype_or_there_is_none(dtypes, floor_us):
    assert CEILINGS.floor(8000, 1, dtypes)[0] == floor_us


def test_ceilings_are_measured_until_a_quiet_device_gives_them_and_then_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path))
    device = select_device("cpu")
    found = [kept_ceilings(device, device.start(), lambda q=quiet: q) for quiet in (False, True, True)]
    assert found[0] != found[1] == found[2]
    (file,) = (tmp_path / "ceilings").iterdir()
    file.write_text('{"read_bytes": [], "read_us": [], "matrix_format": "", "operations_a_us": 0}')
    assert kept_ceilings(device, device.start(), lambda: True).operations_a_us["fp32"] > 0


def test_a_run_records_its_work_and_its_floor(bench):
    (benchmark,) = bench.run(RIGHT).benchmarks
    m, k, l = (benchmark.shape[key] for key in "mkl")
    assert (benchmark.operations, benchmark.read_bytes) == (2 * m * k * l, (m + 1) * k * l * 9 / 16)
    assert 0 < benchmark.floor_us < benchmark.time_us and benchmark.limit in ("memory", "compute")


def test_the_product_for_blackwell_is_one_that_scaled_mm_takes():
    emulation = ScaledMmEmulation(torch.device("cpu"), lambda: None)
    assert fp4_product(torch.zeros(128 * 128, dtype=torch.uint8), 128)().shape == (128, 128)
    del emulation
