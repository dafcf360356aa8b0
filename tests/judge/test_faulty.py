"""Entries that are wrong, do not build, crash or hang."""

import re
import uuid

import pytest

from tests.support import RIGHT, assert_verdict, daemon_code, entry, running_with

COUNTED = "calls = [0]"
WRONG = {
    "zeros": ("return data[-1].zero_()", "all of them are zero"),
    "infinities": ("return data[-1].fill_(torch.inf)", "128 of 128 elements"),
    "nan": ("return data[-1].fill_(torch.nan)", "are NaN"),
    "untouched": ("return data[-1]", "elements of the result are wrong"),
    "empty": ("return torch.empty_like(data[-1])", "elements of the result are wrong"),
    "none": ("ref_kernel(data)", "the result is None; expected a tensor"),
    "dtype": ("return ref_kernel(data).bfloat16()", "dtype bfloat16; expected float16"),
    "shape": ("return ref_kernel(data)[:, 0]", "shape [128, 1]; expected [128, 1, 1]"),
    "device": ("return ref_kernel(data).to('meta')", "on device meta"),
    "one element": ("c = ref_kernel(data); c[77, 0, 0] += 1; return c", "1 of 128 elements"),
    "no scales": (
        "a, b, sfa, sfb, *rest = data\nreturn ref_kernel((a, b, torch.ones_like(sfa.float()), sfb, *rest))",
        "are wrong",
    ),
    "swapped layout": (
        "a, b, sfa, sfb, p, *_ = data\nreturn ref_kernel((a, b, p.float().reshape(sfa.shape), sfb))",
        "are wrong",
    ),
}


@pytest.mark.parametrize(("body", "phrase"), WRONG.values(), ids=WRONG)
def test_wrong(bench, body, phrase):
    run = bench.run(entry(body))
    assert_verdict(run, "wrong", phrase, "m=128 k=256 l=1", f"--seed {run.seed}")
    assert run.score_us is None


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("return []", "count of 0; expected 2"),
        ("return ref_kernel(data)[:1]", "count of 1; expected 2"),
        (
            "c = ref_kernel(data); c[1][5, 6, 0] += 9; return c",
            "of the result[1] are wrong; the worst is [5, 6, 0]",
        ),
    ],
)
def test_wrong_groups(bench, body, phrase):
    assert_verdict(bench.run(entry(body), "nvfp4_group_gemm"), "wrong", phrase)


@pytest.mark.parametrize("mode", ["test", "leaderboard"])
def test_wrong_only_at_a_benchmark_shape(bench, mode):
    run = bench.run(entry("return ref_kernel(data) + (data[0].shape[1] > 128)"), mode=mode)
    assert_verdict(run, "wrong", "at benchmark shape")


def test_one_wrong_timed_call_is_found_and_the_seed_replays_it(bench):
    source = entry("calls[0] += 1\nreturn ref_kernel(data) * (1 + (calls[0] == 16))", COUNTED)
    run = bench.run(source)
    assert_verdict(run, "wrong", "at benchmark shape", "call 11")
    replay = bench.run(source, seed=int(re.search(r"--seed (\d+)", run.reason)[1]))
    assert (replay.reason, replay.replay) == (run.reason, True)
    assert bench.run(source).seed != run.seed


@pytest.mark.parametrize("mask", [0x0F, 0x77], ids=["high nibbles", "signs"])
def test_ignoring_what_the_competitions_values_never_use(bench, mask):
    source = entry(f"return ref_kernel((data[0].view(torch.uint8) & {mask}, *data[1:]))")
    run = bench.run(source, mode="test")
    assert (run.verdict, run.full_range) == ("passed", False)
    assert "elements of the result are wrong" in run.full_range_reason
    assert_verdict(bench.run(source, change={"strict": True}), "wrong", "full-range")


@pytest.mark.parametrize(
    ("source", "verdict", "phrase"),
    [
        ("submission 1\ndef custom_kernel(data)\n", "build-error", 'File "mine.py", line 2'),
        ("x = 1\n", "build-error", "does not define `custom_kernel"),
        ("custom_kernel = 3\n", "build-error", "not a function"),
        ("x = 1\nraise ValueError('no')\n", "build-error", 'File "mine.py", line 2, in <module>'),
        ("", "build-error", "empty"),
        ("import no_such_package\n", "unsupported", "`no_such_package`"),
        ("import torch\ntorch.zeros(1).cuda()\n", "unsupported", "needs an NVIDIA GPU"),
        ("import torch\ntorch.Generator(device='cuda')\n", "unsupported", "needs an NVIDIA GPU"),
        ("raise SystemExit(0)\n", "crashed", "sys.exit"),
    ],
)
def test_entries_that_do_not_load(cpu, source, verdict, phrase):
    run = cpu.run(source, name="mine")
    assert_verdict(run, verdict, phrase)
    assert "harness" not in run.reason and "importlib" not in run.reason


CRASHES = {
    "raises": ("return 1 / 0", "line 4, in custom_kernel\n    return 1 / 0"),
    "unpicklable": ("class Odd(Exception): pass\nraise Odd(lambda: 0)", "Odd"),
    "sys.exit": ("sys.exit(0)", "sys.exit"),
    "os._exit": (
        "print('last words'); os._exit(0)",
        "status 0 before it returned; its log ends:\nlast words",
    ),
    "segfault": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "out of memory": ("torch.empty(1 << 46, device=data[0].device)", "memory"),
    "prints without end": ("while True: print('x' * 60000)", "limit of 64 MB"),
}


@pytest.mark.parametrize(("body", "phrase"), CRASHES.values(), ids=CRASHES)
def test_crashes(bench, body, phrase):
    assert_verdict(bench.run(entry(body)), "crashed", phrase)
    assert len(bench.attachments.log) < 300_000


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("held = []\nwhile True: held.append(b'x' * 2**24); time.sleep(0.005)", "limit of 1 GB of memory"),
        ("os.system('for i in $(seq 600); do sleep 60 & done; wait')", "limit of 512 processes"),
    ],
    ids=["memory", "processes"],
)
def test_taking_without_end_stops_at_a_stated_limit(cpu, body, phrase):
    assert_verdict(cpu.run(entry(body), change={"memory_limit_gb": 1}, build_limit_s=30), "crashed", phrase)


@pytest.mark.alone
def test_a_hang_shows_where_and_leaves_nothing_running(bench):
    marker = uuid.uuid4().hex
    source = entry(
        "calls[0] += 1\nwhile calls[0] > 1: pass\nreturn ref_kernel(data)",
        f"{COUNTED}; {daemon_code(marker)}",
    )
    assert_verdict(bench.run(source, name="loop", run_limit_s=1), "timeout", "--timeout", '"loop.py", line 5')
    assert not running_with(marker)
    assert_verdict(bench.run(RIGHT, mode="test"), "passed")


def test_a_hang_at_import_meets_the_build_limit(cpu):
    assert_verdict(cpu.run("import time; time.sleep(600)", build_limit_s=0.5), "timeout", "--build-timeout")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("body", "verdict", "phrase"),
    [
        ("torch.cuda._sleep(1 << 60)", "timeout", "longer than 2 s"),
        (
            "store[(1,)](data[-1], 1 << 42)",
            "crashed",
            "illegal memory access was encountered\nTo find its line",
        ),
    ],
    ids=["endless kernel", "out of bounds"],
)
def test_a_fault_on_the_gpu_leaves_the_next_entry_alone(gpu, body, verdict, phrase):
    kernel = "import triton, triton.language as tl\n@triton.jit\ndef store(c, at):\n    tl.store(c + at, 1.0)"
    source = entry(f"{body}\nreturn data[-1]", kernel * ("store" in body))
    assert_verdict(gpu.run(source, run_limit_s=2 if verdict == "timeout" else 120), verdict, phrase)
    assert_verdict(gpu.run(RIGHT, mode="test"), "passed")


def test_a_failing_generator_is_not_held_against_the_entry(cpu):
    run = cpu.run(RIGHT, change={"generator": "gemm_input"})
    assert_verdict(run, "harness-error", "the code of the task nvfp4_gemv failed")
