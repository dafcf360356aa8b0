"""Whose kernels ran, and the rule that requires a share of the entry's own."""

import pytest

from harness.formats.competition import choose
from harness.judge import steps
from harness.judge.own_share import KernelTimes, own_share, require_share
from harness.model.job import Options
from harness.model.rules import Rules
from harness.model.verdict import Failure, Verdict
from harness.ranking.counting import Counting
from harness.ranking.pending import settled
from harness.ranking.suite import Sample
from harness.store.summary import Summary
from harness.submission.read import submission_from_text
from harness.worker.own_kernels import EntryCode
from tests.cuda_entries import IMPORTS, inline, needs_nvcc
from tests.kernelbench import write_problem
from tests.problems import task_code
from tests.support import TASK_VERSIONS, Bench, assert_verdict, cpu_only, in_folder, rank, record

SOURCE = """
import tilelang
from flash_attn.ops.triton.rotary import apply_rotary
def scale(x): ...
def main(): ...  # Kernel, at, native, elementwise_kernel, Memcpy
"""
LIBRARY = (
    b"\0_ZN7cutlass13device_kernelI4GemmEEvT_\0_ZN12_GLOBAL__N_16tiled4EPf\0_Z24fused_elementwise_kernelPf\0"
)


@pytest.mark.parametrize(
    ("kernel", "is_own"),
    [
        ("scale", True),
        ("main_kernel", True),
        ("void cutlass::device_kernel<Gemm<(int)4, Tile<1, 2> > >(Gemm::Params)", True),
        ("(anonymous namespace)::tiled4(float*)", True),
        ("_ZN7cutlass13device_kernelI4GemmEEvT_", True),
        ("_ZN7cutlass13device_kernelI4ConvEEvT_", False),
        ("kernel_cutlass_scale_tensorptr_0", True),
        ("kernel_cutlass_rotary_tensorptr_0", False),
        ("rotary_kernel", False),
        ("void at::native::elementwise_kernel<128, 2, at::native::(anonymous namespace)::F>(int)", False),
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn_align1>(Params)", False),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params<float>)", False),
        ("nvjet_hsh_128x256_64x4_2x1_v_bz_coopA_NNN", False),
        ("triton_poi_fused_mul_0", False),
        ("Memcpy DtoD (Device -> Device)", False),
    ],
)
def test_a_kernel_is_the_entrys_if_its_source_or_its_libraries_have_it(kernel, is_own):
    assert EntryCode(SOURCE, [LIBRARY]).has(kernel) is is_own


def test_the_share_is_of_all_shapes_together():
    calls = [KernelTimes(1, 3, "small"), KernelTimes(29, 7, "large")]
    assert (own_share(calls), own_share([KernelTimes(0, 0, "")])) == (0.75, 0)
    require_share(calls, 0.75)
    with pytest.raises(Failure, match=r"75\.0% of its GPU time .* the most is in large .* least 80%"):
        require_share(calls, 0.8)


@pytest.mark.parametrize(
    "fields", [3, {}, {"own_us": "1"}, {"own_us": -1}, {"own_us": float("nan")}], ids=repr
)
def test_a_report_that_no_trace_gives_is_unfair(fields):
    with pytest.raises(Failure, match="no times"):
        KernelTimes.reported(
            fields and isinstance(fields, dict) and {"other_us": 1, "longest_other": ""} | fields
        )


def test_breaking_one_runs_rule_leaves_the_version_on_the_board():
    refused = record(verdict=Verdict.UNFAIR, own_share=0.1, min_own_share=0.5)
    assert rank([record(), refused])[0].rows
    assert not rank([record(), record(verdict=Verdict.UNFAIR)])
    runs = [Summary.of(refused)]
    counting = Counting(Rules(), TASK_VERSIONS["task"], "cuda", None, ())
    assert settled(runs, counting, Options(min_own_share=0.5)) and not settled(runs, counting, Options())


@cpu_only
def test_tracing_does_not_use_up_dynamos_compiles(own_task, monkeypatch):
    """A CPU has no share to report, but can go through the same calls."""
    examine = steps.examine
    monkeypatch.setattr("harness.judge.judge.examine", lambda *given: examine(*given[:4], 0.0, *given[5:]))
    judge = own_task(task_code("rand(n)", "data * 2"), benchmarks=[{"n": n} for n in range(2, 12)])
    options = "fullgraph=True, dynamic=False, backend='eager'"
    run = judge(f"import torch\ncustom_kernel = torch.compile(lambda x: x * 2, {options})", mode="test")
    assert_verdict(run, "passed")
    assert "tracing" in run.phases_s and run.own_share is None


@pytest.mark.parametrize(
    ("share", "message"), [("50%", "the device is a CPU"), ("50", "not a share from 0 to 1")]
)
def test_a_share_that_cannot_be_asked_for_is_refused(tmp_path, share, message):
    (tmp_path / "entry.py").write_text("ModelNew = Model")
    problem = write_problem(tmp_path / "level1")
    done = in_folder(tmp_path, "run", "entry.py", "--task", problem, "--device=cpu", "--min-own-share", share)
    assert done.returncode == 2 and message in done.stderr


TRITON = """
import triton, triton.language as tl
@triton.jit
def twice(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))
def own(x, block=64):
    twice[(x.numel() // block,)](x, out := torch.empty_like(x), block)
    return out
"""
CUDA = """
#define NAMED(a, b) a##b
namespace { template <int N> __global__ void NAMED(tim, es)(const float* x, float* out) {
    out[blockIdx.x * 64 + threadIdx.x] = N * x[blockIdx.x * 64 + threadIdx.x];
} }
extern "C" void launch(const float* x, float* out, int n) { NAMED(tim, es)<2><<<n / 64, 64>>>(x, out); }
"""
EXTENSION = f"""{IMPORTS}lib = {inline(CUDA)}
def own(x):
    out = torch.empty_like(x)
    lib.launch(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(out.data_ptr()), x.numel())
    return out
"""
GRAPH = """
graphs = {}
def own(x):
    if x.data_ptr() not in graphs:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            graphs[x.data_ptr()] = graph, x * 2
    graphs[x.data_ptr()][0].replay()
    return graphs[x.data_ptr()][1]
"""
FALL_BACK = """
tried = own
def own(x):
    try:
        return tried(x, block=48)
    except Exception:
        return x * 2
"""


def calling_own(top):
    return f"{top}\nclass ModelNew(Model):\n    def forward(self, x, rows, scale): return own(x)\n"


@pytest.fixture
def judge(server, tmp_path):
    competition, name = choose(tmp_path, str(write_problem(tmp_path / "level1", forward="x * 2")), None, {})
    bench = Bench(competition, "cuda", server)
    return lambda source, **options: bench.run_submission(
        submission_from_text(source, competition, name, None, ""), **options
    )


@pytest.mark.gpu
@pytest.mark.parametrize("top", [TRITON, pytest.param(EXTENSION, marks=needs_nvcc)], ids=["triton", "cuda"])
def test_an_entrys_own_kernel_meets_the_rule(judge, top):
    run = judge(calling_own(top), mode="test", min_own_share=0.9)
    assert_verdict(run, "passed")
    assert run.own_share == 1 and "100.0% of its GPU time" in run.feedback()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "source",
    [
        "class ModelNew(Model): pass",
        calling_own(TRITON + "own = lambda x: torch.mul(x, 2)  # at native vectorized_elementwise_kernel"),
        calling_own(TRITON + FALL_BACK),
        calling_own(GRAPH),
        calling_own("own = torch.compile(lambda x: x * 2)"),
    ],
    ids=["inheriting", "calling PyTorch", "a fall-back", "a graph", "torch.compile"],
)
def test_leaving_the_work_to_pytorch_gains_nothing(judge, source):
    run = judge(source, mode="test", min_own_share=0.5)
    assert_verdict(run, "unfair", "0.0% of its GPU time", "the most is in", "at least 50%")
    assert run.fell_back


@pytest.mark.gpu
@pytest.mark.parametrize(
    "source",
    ["class ModelNew(Model): pass", calling_own(TRITON + FALL_BACK)],
    ids=["inheriting", "a fall-back"],
)
def test_a_suite_does_not_count_it_even_without_the_rule(judge, source):
    run = judge(source)
    assert_verdict(run, "passed")
    assert Sample(run).outcome == "fell back"


@pytest.mark.gpu
def test_peak_memory_is_what_a_call_holds_besides_its_inputs(judge):
    lean = judge(calling_own("own = lambda x: x * 2"))
    wasteful = judge(calling_own("own = lambda x: x.new_zeros(2**24)[0] + x * 2"))
    assert lean.peak_memory_bytes < 2**24 < 2**26 <= wasteful.peak_memory_bytes < 2**27


@pytest.mark.gpu
def test_the_share_is_reported_without_the_rule(judge):
    run = judge(calling_own(TRITON + "half = own\nown = lambda x: half(x) * 1"))
    assert_verdict(run, "passed")
    assert 0.1 < run.own_share < 0.9 and run.score_us
