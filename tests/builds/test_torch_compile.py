"""Other runs may have the device while `torch.compile` works, but not while it runs kernels."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
import torch

from harness.common.locks import Lock
from harness.device.select import select_device
from harness.model.job import Options
from harness.worker.lending import DeviceLender
from tests.cuda_entries import needs_compiler
from tests.support import ROOT, assert_verdict, entry

# The hooks cannot be taken out again, so each test has a process of its own.
HOOKED = """
import json, sys, torch
from harness.builds import torch_compile
from harness.worker.lending import DeviceLender
steps = []
on_message = lambda message: steps.append("lent" if "compiling" in message else "taken")
lender = DeviceLender(lambda message: on_message(message), lambda: None)
torch_compile.announce_torch_compile(lender.compiling, lender.using_device)
assert "torch._dynamo" not in sys.modules
"""


def steps_of(code, folder):
    script = f"{HOOKED}{textwrap.dedent(code)}\nprint(json.dumps(steps))"
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(folder), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def test_only_a_change_between_lending_and_using_the_device_is_sent():
    steps = []
    lender = DeviceLender(steps.append, lambda: steps.append("waited"))
    with lender.using_device(), lender.compiling("outer"), lender.compiling("inner"):
        steps.append("compiles")
        with pytest.raises(KeyError), lender.using_device():
            raise KeyError
    lend = [{"compiling": "outer"}]
    take_back = [{"compiled": "outer"}, "waited"]
    assert steps == [*lend, "compiles", *take_back, *lend, *take_back]


@pytest.mark.parametrize("can_wait", [True, False])
def test_the_device_is_lent_only_once_its_queued_work_has_ended(can_wait):
    steps = []
    lender = DeviceLender(steps.append, lambda: None)
    lender.finish_work = lambda: steps.append("finishing") or can_wait
    with lender.compiling("kernel"):
        pass
    messages = [{"compiling": "kernel"}, {"compiled": "kernel"}] if can_wait else []
    assert steps == ["finishing", *messages]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_gpu_finishes_its_work_unless_a_graph_is_being_captured(device):
    gpu = select_device("cuda")
    count = torch.zeros(1, device=device)
    torch.cuda._sleep(100_000_000)
    assert gpu.finish_work()
    assert torch.cuda.current_stream().query()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
        assert not gpu.finish_work()
    graph.replay()
    assert count.item() == 1


def test_the_device_is_lent_for_tracing_and_taken_back_for_a_backend_of_the_entrys_own(tmp_path):
    code = """
    def backend(graph, inputs):
        steps.append("backend")
        return lambda x: [steps.append("call") or graph(x)[0]]
    double = torch.compile(lambda x: x * 2, backend=backend)
    assert [double(torch.ones(1)).item() for _ in range(2)] == [2, 2]
    """
    importing = ["lent", "taken"]
    tracing = ["lent", "taken", "backend", "lent", "taken"]
    assert steps_of(code, tmp_path) == [*importing, *tracing, "call", "call"]


def test_the_device_is_taken_back_for_an_entrys_code_that_is_run_while_it_is_traced(tmp_path):
    code = """
    lazy = torch.nn.LazyLinear(1)
    lazy.reset_parameters = lambda: steps.append("real")
    @torch.compiler.assume_constant_result
    def constant():
        steps.append("real")
        return 2
    torch.compile(lambda x: lazy(x) * constant(), backend="eager")(torch.ones(1))
    """
    steps = steps_of(code, tmp_path)
    assert [steps[at - 1] for at, step in enumerate(steps) if step == "real"] == ["taken"] * 2


def test_compiled_code_may_call_torch_compile_by_a_name_that_it_got_earlier(tmp_path):
    code = """
    other_name = torch.compile
    nested = lambda x: other_name(lambda y: y * 2, backend="eager")(x)
    assert other_name(nested, backend="eager", fullgraph=True)(torch.ones(1)).item() == 2
    """
    assert steps_of(code, tmp_path)[-1] == "taken"


def test_a_torch_with_other_steps_keeps_the_device_while_it_compiles(tmp_path):
    code = """
    torch_compile._RUN_KERNELS += (("torch._inductor.compile_fx", "renamed"),)
    def traced(x):
        torch._dynamo.comptime.comptime(lambda context: steps.append("tracing"))
        return x * 2
    assert torch.compile(traced, backend="eager")(torch.ones(1)).item() == 2
    """
    steps = steps_of(code, tmp_path)
    assert steps[steps.index("tracing") - 1] == "taken"


@needs_compiler
@pytest.mark.slow
def test_inductor_has_the_device_to_fold_constants_and_not_to_write_code(tmp_path):
    code = """
    note = lambda name: lambda graph: steps.append(name)
    options = {"joint_custom_post_pass": note("folding"), "post_grad_custom_post_pass": note("lowering")}
    assert torch.compile(lambda x: x * 2, options=options)(torch.ones(4)).sum() == 8
    """
    assert steps_of(code, tmp_path)[2:] == ["lent", "taken", "folding", "lent", "lowering", "taken"]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune-no-cudagraphs"])
def test_no_kernel_is_launched_while_the_device_is_lent(device, tmp_path, mode):
    code = f"""
    from torch.autograd.profiler import record_function
    def on_message(message, span=record_function("lent")):
        span.__enter__() if "compiling" in message else span.__exit__(None, None, None)
    from torch._inductor import config
    config.test_configs.max_mm_configs = 2
    # Sizes that are not aligned, so that it times a padded product.
    a, b = (torch.randn(2047, 2047, device="cuda", dtype=torch.half) for _ in "ab")
    function = lambda a, b: (a @ b + torch.ones_like(a)).relu().sum(1)
    with torch.profiler.profile() as profile:
        torch.compile(function, mode={mode!r})(a, b)
    spans = [event.time_range for event in profile.events() if event.name == "lent"]
    for event in profile.events():
        if any(word in event.name for word in ("Launch", "Memset", "Memcpy")) and event.name.startswith("cu"):
            is_lent = any(span.start < event.time_range.start < span.end for span in spans)
            steps.append(f"lent: {{event.cpu_parent and event.cpu_parent.name}}" if is_lent else "held")
    assert spans
    """
    assert {*steps_of(code, tmp_path)} == {"held"}


@pytest.mark.gpu
def test_an_entry_under_torch_compile_leaves_the_device_free_meanwhile(gpu, monkeypatch):
    steps = []
    release = Lock.release
    monkeypatch.setattr(Lock, "release", lambda lock: (steps.append("released"), release(lock)))
    source = entry("return same(ref_kernel(data))", "same = torch.compile(lambda x: x * 2 / 2)")
    run, _ = gpu.judge.judge(gpu.submission(source), Options("test", shape="m=128"), steps.append)
    assert_verdict(run, "passed")
    after = [steps[at + 1] for at, step in enumerate(steps) if step == "compiling with torch.compile"]
    assert len(after) > 1
    assert {*after} == {"released"}
