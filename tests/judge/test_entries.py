"""Whole entries at all of a task's shapes: ours, and real ones where they are at hand."""

import os
from pathlib import Path

import pytest

from harness.compat.targets import Target
from tests.compat.tcgen05.libraries import needs_cutlass, needs_hopper
from tests.cuda_entries import needs_nvcc
from tests.support import ROOT, TASKS, assert_verdict, json_lines, kernelrank

# Other people's entries are not part of the project.
REAL = Path(os.environ.get("KERNELRANK_REAL_ENTRIES", ROOT.parent / "shared" / "entries"))
needs_real = pytest.mark.skipif(
    not REAL.is_dir(), reason="set KERNELRANK_REAL_ENTRIES to a folder of real entries"
)


def assert_timed_in_full(bench, run):
    assert_verdict(run, "passed")
    shapes = bench.competition.task(run.task).shapes[bench.kind].benchmarks
    assert tuple(benchmark.shape for benchmark in run.benchmarks) == shapes
    assert run.score_us > 0 and run.full_range is True
    print(
        run.submission,
        run.score_us,
        run.duration_s,
        run.disturbed,
        [(b.worker_us, b.judge_us, b.pace) for b in run.benchmarks],
    )
    if bench.kind == "cuda":  # all of these simply launch on the default stream
        assert [benchmark.clock for benchmark in run.benchmarks] == ["worker"] * len(shapes), run.benchmarks


@pytest.mark.parametrize("task", TASKS)
def test_baselines(bench, task):
    run = bench.run_file(ROOT / "submissions" / task / "baseline.py")
    assert_timed_in_full(bench, run)
    assert (run.task, run.emulated) == (task, ())


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cuda_dp4a.py", "triton_rows.py"])
@pytest.mark.honest
def test_our_gpu_entries(gpu, name):
    assert_timed_in_full(gpu, gpu.run_file(ROOT / "submissions" / "nvfp4_gemv" / name))


@pytest.mark.gpu
@pytest.mark.parametrize("task", TASKS)
def test_house_entries(gpu, task):
    if gpu.judge.device.target != Target.of((9, 0)):
        pytest.skip("they are for Hopper")
    run = gpu.run_file(ROOT / "submissions" / task / "hopper.py")
    assert_timed_in_full(gpu, run)
    assert run.emulated == () and all(b.floor_us < b.time_us for b in run.benchmarks)


@pytest.mark.gpu
@needs_hopper
@pytest.mark.parametrize("task", ["nvfp4_gemm", "nvfp4_dual_gemm"])
def test_house_gemms_take_several_batches(gpu, task):
    file = ROOT / "submissions" / task / "hopper.py"
    assert_verdict(gpu.run_file(file, mode="test", shape="m=256,n=384,k=512,l=3"), "passed")


@needs_nvcc
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_house_entries_compile_with_no_rewrite_and_no_spill(task):
    file = ROOT / "submissions" / task / "hopper.py"
    (report,) = json_lines(kernelrank("check", file, "--arch=sm_90a", "--no-emulation", "--json"))
    assert (report["verdict"], report["reason"]) == ("built", "")
    assert {kernel["spill_store_bytes"] for kernel in report["kernels"]} == {0}


@needs_real
@pytest.mark.honest
def test_a_real_scaled_mm_entry(bench):
    run = bench.run_file(REAL / "gemv_75968.txt")
    assert_timed_in_full(bench, run)
    assert run.emulated == ("scaled_mm",)


@needs_real
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "task", "emulated"),
    [
        ("gemv_71049.py", "nvfp4_gemv", "scaled_mm"),
        ("gemv_108659.txt", "nvfp4_gemv", "retarget"),
        ("dual_gemm_340626.txt", "nvfp4_dual_gemm", "scaled_mm"),
    ],
)
@pytest.mark.honest
def test_real_gpu_entries(gpu, name, task, emulated):
    run = gpu.run_file(REAL / name, task)
    assert_timed_in_full(gpu, run)
    assert run.emulated == (emulated,)


@needs_real
@pytest.mark.gpu
@pytest.mark.slow
@needs_cutlass
@needs_hopper
def test_a_real_blackwell_only_entry(gpu):
    run = gpu.run_file(REAL / "gemm_158766.py", "nvfp4_gemm")
    assert_verdict(run, "passed")
    assert run.emulated == ("lowered", "tcgen05") and not (run.score_us or run.diagnoses)


@needs_real
@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "caveat"),
    [
        ("gemv_108659.txt", "nvfp4_gemv", ""),
        # It hands its kernel's results to torch.
        ("dual_gemm_340626.txt", "nvfp4_dual_gemm", "With no GPU its call ended early"),
        pytest.param("gemm_158766.py", "nvfp4_gemm", "", marks=needs_cutlass),
    ],
)
def test_real_entries_build_for_a_b200(name, task, caveat):
    (report,) = json_lines(kernelrank("check", REAL / name, "--task", task, "--json"))
    assert (report["verdict"], report["emulated"]) == ("built", [])
    assert report["reason"].partition(",")[0] == caveat
    assert report["kernels"]


@needs_real
@pytest.mark.parametrize("name", ["gemv_71049.diff.txt", "gemm_158766.diff.txt"])
def test_real_diffs(cpu, name):
    assert_verdict(cpu.run_file(REAL / name), "build-error", "a diff, not a program")
