"""Entries for Blackwell's tensor cores, through the build and the judge."""

import re

import pytest

from harness.compat.targets import B200, HOPPER
from harness.formats.starters import starter
from tests.compat.tcgen05.libraries import needs_hopper
from tests.cuda_entries import check, cuda_entry, gemv_source, needs_nvcc
from tests.support import assert_verdict

pytestmark = [needs_nvcc, needs_hopper]


@pytest.fixture(scope="module")
def source(competition):
    return starter(competition.task("nvfp4_gemm"), "tcgen05")


@pytest.mark.slow
def test_the_starter_is_lowered_for_hopper_and_left_alone_for_a_b200(cpu, source):
    lowered, untouched = (check(cpu, source, gpu, name="starter") for gpu in (HOPPER, B200))
    assert lowered.verdict == untouched.verdict == "built", lowered.reason
    assert lowered.notes.emulated == {"tcgen05"} and not untouched.notes.emulated
    (ptx,), (original,) = (compiled.extensions[0].ptx for compiled in (lowered, untouched))
    assert ".target sm_90a" in ptx and "tcgen05." not in ptx and "kr_mma_mxf4nvf4" in ptx
    assert "tcgen05.mma" in original and "kr_" not in original


EVERY_FORM = r"""
#include <stdint.h>
__device__ __noinline__ void wait(uint64_t* barrier) {
    asm volatile("{ .reg .pred p; again: mbarrier.test_wait.parity.b64 p, [%0], 0; @!p bra again; }"
                 :: "l"(barrier));
}
__global__ void kernel(uint32_t a, uint64_t d, uint16_t mask, float x, uint64_t* barrier) {
    wait(barrier);
    if (a == 7) return;
    asm volatile(R"({
        .shared .align 16 .b32 slot[8];
        .reg .pred p; .reg .b32 r<4>; .reg .b128 answer;
        setp.eq.u32 p, %0, 1;
        setmaxnreg.dec.sync.aligned.u32 24;
        @p tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [slot+4], 64;
        @!p tcgen05.alloc.cta_group::2.sync.aligned.b32 [%1], %0;
        tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;
        tcgen05.st.sync.aligned.16x32bx2.x2.unpack::16b.b32 [%0 + 8], 4, {%3, %0};
        tcgen05.ld.sync.aligned.16x32bx2.x2.pack::16b.b32 {r0, r1}, [%0+-8], 4;
        tcgen05.ld.sync.aligned.16x64b.x1.b32 {r2}, [%0];
        tcgen05.cp.cta_group::2.128x256b.b8x16.b4x16_p64 [%0], %1;
        tcgen05.cp.cta_group::2.64x128b.warpx2::01_23 [r0], %1;
        tcgen05.cp.cta_group::2.4x256b [r1], %1;
        tcgen05.shift.cta_group::2.down [r2];
        tcgen05.mma.cta_group::2.kind::f16 [%0], [r0], %1, 0x10100010, {r0, r1, 0, 0, 0, 0, 0, 1}, !p, 3;
        tcgen05.mma.cta_group::2.kind::mxf4.block_scale.collector::a::fill [%0], %1, %1, r1, [r0], [r0+4], 1;
        tcgen05.commit.cta_group::2.mbarrier::arrive::one.multicast::cluster.b64 [%1], %2;
        tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [slot], %2;
        clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [slot+16], [slot];
        ld.shared.b128 answer, [slot+16];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer;
        @p clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 r3, answer;
        tcgen05.dealloc.cta_group::2.sync.aligned.b32 r3, 64;
        tensormap.replace.tile.elemtype.global.b1024.b32 [%1], 13;
        tensormap.replace.tile.swizzle_atomicity.shared::cta.b1024.b32 [r0], 1;
        @p tcgen05.commit.cta_group::2.mbarrier::arrive::one.b64 [%1];
        @p mbarrier.arrive.shared.b64 _, [slot];
        bar.red.popc.u32 r0, 1, 64, !p;
        barrier.cta.arrive r0, r1;
        barrier.cluster.arrive;
        barrier.cluster.wait;
        st.volatile.shared.v2.b32 [slot+8], {r0, r1};
        stmatrix.sync.aligned.m8n8.x1.shared.b16 [r0], {r1};
        cp.async.bulk.global.shared::cta.bulk_group [%1], [slot], 32;
        MORE
        @p exit;
    })" :: "r"(a), "l"(d), "h"(mask), "f"(x));
}
"""
SPARSE = "tcgen05.mma.sp.cta_group::2.kind::f16 [%0], %1, %1, [r0], r1, p;"


@pytest.mark.parametrize(
    ("more", "verdict", "phrase"),
    [
        ("", "built", ""),
        (SPARSE, "unsupported", "`tcgen05.mma.sp`, which is not emulated"),
        ("st.bulk.shared::cta [r0], 8, 0;", "unsupported", "`st.bulk`"),
        ("tcgen05.ld.red.sync.aligned.32x32b.x2.min.f32 {r0, r1}, r2, [r3];", "unsupported", "another GPU"),
        ("tcgen05.ld.sync.aligned.32x32b.x2.b32 {r0}, [r1];", "build-error", "tcgen05.ld"),
    ],
    ids=["all that is emulated", "sparse", "another instruction", "not on a B200", "what a B200 refuses"],
)
def test_each_form_of_instruction_is_lowered_or_named(cpu, more, verdict, phrase):
    compiled = check(cpu, cuda_entry(EVERY_FORM.replace("MORE", more)), HOPPER, name="starter")
    assert_verdict(compiled, verdict, phrase)


@pytest.mark.gpu
def test_the_starter_passes_and_is_not_timed(gpu, source):
    submission = gpu.submission(source, None, "starter")
    run = gpu.run_submission(submission)
    assert_verdict(run, "passed")
    assert run.full_range and run.emulated == ("tcgen05",) and not (run.score_us or run.diagnoses)
    assert_verdict(gpu.run_submission(submission, emulate=False), "unsupported", "--no-emulation")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("old", "new", "verdict", "phrase", "blamed"),
    [
        ("COLUMNS = 256", "COLUMNS = 128", "passed", "outside what this CTA has allocated", "tcgen05.cp"),
        ("SFA_COLUMN = TILE,", "SFA_COLUMN = 510,", "crashed", "ends at column 511", "tcgen05.cp"),
        ("if (warp == 1)\n", "if (warp == 9)\n", "crashed", "never freed", "tcgen05.alloc"),
        (
            "1ull << 46",
            "1ull << 46 | 3ull << 61",
            "crashed",
            "malformed shared-memory descriptor",
            "tcgen05.cp",
        ),
        ("TILE / 128 << 27", "TILE / 16 << 27", "crashed", "malformed instruction descriptor", "tcgen05.mma"),
        ("stage + step > 0", "true", "wrong", "never written", "tcgen05.mma"),
        ("wait(barrier, stage % 2);", "sync_block();", "wrong", "was waited for", "tcgen05.ld"),
        ("[%0], 1;", "[%0], 2;", "timeout", "waits for ever", "mbarrier.try_wait"),
    ],
    ids=["outside", "past the end", "leak", "matrix", "instruction", "unwritten", "no wait", "hang"],
)
def test_a_mistake_is_named_with_its_line(gpu, source, old, new, verdict, phrase, blamed):
    assert source.count(old) == 1
    run = gpu.run(source.replace(old, new), "nvfp4_gemm", mode="test")
    line = next(number for number, text in enumerate(source.split("\n"), 1) if blamed in text)
    said = [text for text in (*run.reason.split("\n"), *run.diagnoses) if phrase in text]
    assert_verdict(run, verdict)
    # A statement is known by its last line.
    assert any(f"{blamed} at line {at} " in text for text in said for at in (line, line + 1)), run.reason


ALL_THREADS_COPY = [
    ("if (threadIdx.x == 0) {  // one", "{  // one"),
    ("    mma(sums,", "    if (!threadIdx.x) mma(sums,"),
    ('asm volatile("tcgen05.commit', 'if (!threadIdx.x) asm volatile("tcgen05.commit'),
]
NO_BARRIER_AT_THE_END = [
    ("    sync_block();\n\n    // A warp reads", "    // A warp reads"),
    ("    sync_block();\n    if (warp == 1)", "    if (warp == 1)"),
]


@pytest.mark.gpu
def test_a_race_that_a_b200_forgives_passes_every_time_and_is_named(gpu, source):
    for old, new in (*ALL_THREADS_COPY, *NO_BARRIER_AT_THE_END):
        assert source.count(old) == 1
        source = source.replace(old, new)
    for _ in range(3):
        run = gpu.run(source, "nvfp4_gemm", mode="test", shape="m=1024,n=7168,k=1024")
        assert_verdict(run, "passed")
        [race] = run.diagnoses
        assert re.match(r"tcgen05.dealloc at line \d+ races with tcgen05.ld at line \d+", race)


@pytest.mark.gpu
def test_a_wrong_result_with_no_certain_cause_may_be_the_emulations(gpu, source):
    run = gpu.run(source.replace("stage + step > 0", "step > 0"), "nvfp4_gemm", mode="test")
    assert_verdict(run, "wrong", "the fault may be the entry's or the emulation's")


FENCE = 'asm volatile("tcgen05.fence::before_thread_sync;");'
ON_BLACKWELL = f"\n#if __CUDA_ARCH__ >= 1000\n{FENCE} c = *p;\n#else\nc = OTHERWISE;\n#endif\n"


@pytest.mark.gpu
@pytest.mark.parametrize(("otherwise", "is_ranked"), [("*p", True), ("{}", False)])
def test_an_entry_is_ranked_on_a_path_of_its_own_if_it_has_one(gpu, otherwise, is_ranked):
    run = gpu.run(cuda_entry(gemv_source(LOAD=ON_BLACKWELL.replace("OTHERWISE", otherwise))))
    assert_verdict(run, "passed")
    assert run.rankable == is_ranked == ("tcgen05" not in run.emulated)
    assert is_ranked or "it failed: 128 of 128 elements" in run.diagnoses[0]
