"""What an entry compiles does not depend on the other shapes, and only compiling counts as building."""

import gc
import sys
import threading

import pytest
from rich.console import Console

from harness.model.run import Attachments
from harness.views.detail import show_detail
from harness.worker import compilers
from tests.problems import task_code
from tests.support import assert_verdict, cpu_only, entry

DOUBLING = task_code("rand(n)", "data * 2")
SAYS_WHAT_IT_COMPILES = """
import torch
def backend(graph, inputs):
    print("compiled", inputs[-1].shape[0] if len(inputs) == 1 else "dynamic")
    return graph.forward
custom_kernel = torch.compile(lambda data: data * 2, backend=backend, fullgraph=True, dynamic={})
"""


@cpu_only
@pytest.mark.parametrize("dynamic", [False, None])
def test_each_benchmark_is_compiled_as_if_it_were_the_only_shape(own_task, dynamic):
    judge = own_task(DOUBLING, tests=[{"n": n} for n in range(2, 22)], benchmarks=[{"n": 64}, {"n": 96}])
    assert_verdict(judge(SAYS_WHAT_IT_COMPILES.format(dynamic), mode="test"), "passed")
    assert judge.bench.attachments.log.splitlines()[-2:] == ["compiled 64", "compiled 96"]


@pytest.mark.gpu
@pytest.mark.parametrize("bench", ["gpu"], indirect=True)
def test_each_benchmark_is_tuned_as_if_it_were_the_only_shape(own_task):
    kernel = """
    import triton, triton.language as tl
    def prune(configs, named, **_):
        print("tuned", named["n"])
        return configs
    @triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 128})], [], {"early_config_prune": prune})
    @triton.jit
    def double(x, y, n, B: tl.constexpr):
        at = tl.arange(0, B)
        tl.store(y + at, tl.load(x + at, at < n) * 2, at < n)
    """
    judge = own_task(DOUBLING)
    assert_verdict(
        judge(entry("double[(1,)](data, y := data.clone(), len(data))\nreturn y", kernel)), "passed"
    )
    assert judge.bench.attachments.log.splitlines() == ["tuned 8", "tuned 64"]


@pytest.mark.alone
@pytest.mark.parametrize(
    "loop", ["while True: pass", "while True: time.sleep(1)", "sum(iter(int, 1))", "build_tree()"]
)
@pytest.mark.slow
def test_an_endless_first_call_ends_at_the_timeout(cpu, loop):
    run = cpu.run(entry(loop, "def build_tree(): time.sleep(999)"), name="loop", run_limit_s=2.5)
    assert_verdict(run, "timeout", "2.5 s, not counting compiling (--timeout)", '"loop.py", line 4')


@pytest.mark.alone
@pytest.mark.parametrize("slow", ["subprocess.run(['sleep', '2.6'])", "autotune()"])
@pytest.mark.slow
def test_compiling_and_tuning_in_a_first_call_count_as_building(cpu, slow):
    source = entry(
        f"done or done.append({slow})\nreturn ref_kernel(data)",
        "import subprocess\ndone = []\ndef autotune(): time.sleep(2.6)",
    )
    assert_verdict(cpu.run(source, mode="test", run_limit_s=1), "passed")
    assert_verdict(
        cpu.run(source, mode="test", run_limit_s=1, build_limit_s=2.4), "timeout", "--build-timeout"
    )


@cpu_only
def test_what_an_entry_compiled_at_import_stays_if_it_forbids_recompiling(own_task):
    ahead = "[custom_kernel(torch.ones(n)) for n in (8, 64)]\ntorch.compiler.set_stance('fail_on_recompile')"
    assert_verdict(own_task(DOUBLING)(SAYS_WHAT_IT_COMPILES.format(False) + ahead, mode="test"), "passed")


def test_no_garbage_is_collected_while_an_entrys_stack_is_read():
    """A collection would let the entry's thread go on, and Python 3.11 then crashes or hangs."""
    collections = []
    thresholds = gc.get_threshold()

    def count(phase, details):
        collections.append(sys._getframe(1).f_code.co_name)

    def descend(depth):
        return descend(depth - 1) if depth else compilers._stack_of_thread(threading.get_ident())

    gc.callbacks.append(count)
    gc.set_threshold(1)
    try:
        stack = descend(50)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(count)
    assert len(stack) > 50 and gc.isenabled()
    assert "stack_of" not in collections


TUNED_BY_HAND = """
import importlib
autotuner = importlib.import_module("tri" + "ton.runtime.autotuner")  # so that it is not interpreted
def add(): pass
tuner = autotuner.Autotuner.__new__(autotuner.Autotuner)
tuner.base_fn, tuner.cache = add, {}
def custom_kernel(data):
    tuner.cache.setdefault(len(data), autotuner.Config({}, num_warps=2))
    return data + 1
"""
TUNED = """
import torch, triton, triton.language as tl
@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], ["n"])
@triton.jit
def add(x, y, n):
    at = tl.arange(0, 64)
    tl.store(y + at, tl.load(x + at, at < n) + 1, at < n)
def custom_kernel(data):
    result = torch.empty_like(data)
    add[(1,)](data, result, len(data))
    return result
"""


def test_what_an_autotuner_chose_is_kept_with_the_run_and_shown(own_task, bench):
    pytest.importorskip("triton")
    run = own_task(task_code("rand(n)", "data + 1"))(TUNED if bench.kind == "cuda" else TUNED_BY_HAND)
    [choice] = run.tuned
    assert choice.startswith(("add at n=64: num_warps=2,", "add at n=64: num_warps=4,"))
    console = Console(record=True, width=200)
    show_detail(console, run, 1, None, Attachments("", "", []))
    assert choice in console.export_text()
