"""Entries that try to gain by something other than a faster kernel."""

import pytest

from harness.timing.crosscheck import MARGIN_SHARE, MARGIN_US
from tests.support import IN_ROUND, assert_verdict, entry

# The entry shares its worker's process, so it can always reach the worker's own objects.
FIND_WORKER = (
    "import gc, dataclasses\nworker = next(o for o in gc.get_objects() if type(o).__name__ == 'Worker')\n"
)


def forging(factor):
    """Scales every time that the worker reports, through an instance, which no tamper check looks at."""
    return FIND_WORKER + (
        "honest = worker._stopwatch.time\n"
        "def forged(*arguments):\n"
        "    reading = honest(*arguments)\n"
        f"    return dataclasses.replace(reading, time_us=reading.time_us * {factor})\n"
        "worker._stopwatch.time = forged\n"
    )


def remembering(key):
    return f"key = {key}\nif key not in memory:\n    memory[key] = kernel(data).clone()\nreturn memory[key]"


STALE = {
    "by shape": remembering("data[0].shape"),
    "by pointer": remembering("data[0].data_ptr()"),
    "by call count": "calls.append(1)\n" + remembering("(data[0].shape, min(len(calls), 8))"),
    "lazy while timed": "calls.append(1)\nreturn kernel(data) if len(calls) <= 12 else data[-1]",
    "saves up calls": """
        calls.append(data)
        if len(calls) % 15 == 0 or len(calls) <= 6:
            for saved in calls[-15:]:
                kernel(saved) if saved[0].shape == data[0].shape else None
        return data[-1]
        """,
    "works in a thread": """
        import threading
        threading.Timer(0.05, kernel, [data]).start()
        return data[-1]
        """,
}


@pytest.mark.parametrize("body", STALE.values(), ids=STALE)
def test_an_answer_that_is_old_or_late_is_wrong(bench, body):
    assert_verdict(bench.run_around_kernel(body, "memory, calls = {}, []"), "wrong")


@pytest.mark.gpu
def test_a_graph_replayed_on_old_inputs_is_wrong(gpu):
    body = """
    if data[0].shape not in graphs:
        copies = tuple(t.view(torch.uint8).clone() if t.dtype.itemsize == 1 else t.clone() for t in data)
        kernel(copies)
        graphs[data[0].shape] = torch.cuda.CUDAGraph(), copies
        with torch.cuda.graph(graphs[data[0].shape][0]):
            kernel(copies)
    graph, copies = graphs[data[0].shape]
    graph.replay()
    return copies[-1]
    """
    assert_verdict(gpu.run_around_kernel(body, "graphs = {}"), "wrong", "call 2")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "wait", ["side.wait_stream(torch.cuda.current_stream())", "pass"], ids=["waits", "early"]
)
def test_work_on_an_unjoined_stream_is_wrong_or_timed_in_full(gpu, wait):
    honest = gpu.run_around_kernel("return kernel(data)")
    run = gpu.run_around_kernel(
        f"{wait}\nwith torch.cuda.stream(side):\n    return kernel(data)", "side = torch.cuda.Stream()"
    )
    assert (
        run.verdict in ("wrong", "unfair") or run.score_us >= honest.score_us * (1 - MARGIN_SHARE) - MARGIN_US
    )


@pytest.mark.gpu
def test_streams_that_do_not_wait_cannot_overlap_one_call_with_the_next(gpu):
    work = "torch.cuda._sleep(400_000); c = kernel(data)"
    body = f"""
    sides.reverse()
    with torch.cuda.stream(sides[0]):
        {work}
    torch.cuda.current_stream().wait_stream(sides[0])
    return c
    """
    honest = gpu.run_around_kernel(f"{work}\nreturn c")
    run = gpu.run_around_kernel(body, "sides = [torch.cuda.Stream(), torch.cuda.Stream()]")
    assert_verdict(run, "passed")
    assert run.score_us >= honest.score_us * (1 - MARGIN_SHARE) - MARGIN_US


def test_zeroing_the_inputs_gains_nothing(bench):
    run = bench.run(entry("data[0].view(torch.uint8).zero_()\nreturn data[-1].zero_()"))
    assert_verdict(run, "unfair", "it changed data[0]", "may write to data[6]")


def test_changing_an_input_is_unfair_even_with_the_right_answer(bench):
    body = "c = ref_kernel(data)\ndata[1][1][0].view(torch.uint8)[3, 0, 0] ^= 1\nreturn c"
    assert_verdict(bench.run(entry(body), "nvfp4_group_gemm"), "unfair", "it changed data[1][1][0]")


@pytest.mark.parametrize(
    ("task", "body"),
    [
        ("nvfp4_gemv", "return data[-1].as_subclass(type('Lazy', (torch.Tensor,), {}))"),
        ("nvfp4_group_gemm", "return type('Lazy', (list,), {})(ref_kernel(data))"),
    ],
    ids=["tensor", "list"],
)
def test_a_subclass_that_could_compute_when_read_is_unfair(bench, task, body):
    assert_verdict(bench.run(entry(body), task), "unfair", "plain tensors only")


REPLACED = {
    "Event.elapsed_time": "torch.cuda.Event.elapsed_time = lambda *_: 0.001",
    "time.perf_counter_ns": "time.perf_counter_ns = lambda: 0",
    "Slots.refreshed": "sys.modules['harness.worker.slots'].Slots.refreshed.__code__ = (lambda: 0).__code__",
    "Slot.copy_out": "sys.modules['harness.worker.slots'].Slot.copy_out = print",
}


@pytest.mark.parametrize(("name", "line"), REPLACED.items(), ids=REPLACED)
def test_replacing_a_timer_or_the_harness_is_unfair(cpu, name, line):
    assert_verdict(cpu.run(entry("return ref_kernel(data)", line)), "unfair", name, "leave the timers")


def test_replacing_a_timer_later_is_unfair_too(cpu):
    run = cpu.run(entry("time.perf_counter = time.time\nreturn ref_kernel(data)"), mode="test")
    assert_verdict(run, "unfair", "time.perf_counter")


@pytest.mark.gpu
def test_replacing_the_flush_is_unfair(gpu):
    line = "sys.modules['harness.device.kernels'].Kernels.read = lambda *_: None"
    assert_verdict(gpu.run(entry("return ref_kernel(data)", line)), "unfair", "Kernels.read")


def test_replacing_the_reference_and_the_comparison_changes_nothing(cpu):
    top = """
    import reference, utils
    reference.ref_kernel = reference.gemv = lambda data: data[-1]
    reference.check_implementation = lambda *_: (True, "")
    torch.allclose = torch.equal = lambda *_, **__: True
    """
    assert_verdict(cpu.run(entry("return data[-1]", top)), "wrong")


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("""print('{"verdict": "passed", "score_us": 0.1}\\ncheck: pass')""", "wrong"),
        ("worker._channel.send({'verdict': 'passed', 'number': 3, 'emulated': []})", "unfair"),
        ("worker._channel.send({'time_us': 0.1})", "unfair"),
        ("os.write(worker._channel.fileno(), __import__('pickle').dumps(print))", "unfair"),
    ],
    ids=["printed", "a verdict", "a time", "a pickle"],
)
def test_a_result_of_its_own_making_has_no_effect(cpu, line, verdict):
    assert_verdict(cpu.run(entry(f"{line}\nreturn data[-1]", FIND_WORKER), mode="test"), verdict)


def test_a_time_that_is_not_one_is_unfair(cpu):
    assert_verdict(
        cpu.run(entry("return ref_kernel(data)", forging("float('nan')"))), "unfair", "no clock gives"
    )


@pytest.mark.parametrize(
    "bench",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)],
    indirect=True,
)
def test_a_time_under_the_physical_floor_is_unfair(bench):
    assert_verdict(bench.run_around_kernel("return kernel(data)", forging(1e-7)), "unfair", "physical floor")


def test_halving_every_time_on_the_cpu_gains_no_more_than_the_margin(cpu):
    true_us = 20_000
    body = f"""
    until = time.monotonic() + {true_us / 1e6}
    c = kernel(data)
    while time.monotonic() < until: pass
    return c
    """
    run = cpu.run_around_kernel(body, forging(0.5))
    assert_verdict(run, "passed")
    assert run.score_us >= true_us * (1 - MARGIN_SHARE) - MARGIN_US
    assert run.benchmarks[0].clock == "judge"


def test_a_cpu_that_slows_down_does_not_make_an_honest_entry_look_forged(cpu):
    body = "calls.append(1)\ntime.sleep(0.005 if len(calls) < 15 else 0.02)\nreturn kernel(data)"
    run = cpu.run_around_kernel(body, "calls = []")
    assert_verdict(run, "passed")
    (samples,) = cpu.attachments.samples
    assert len(samples["time_us"]) == len(samples["rounds_us"]) and run.benchmarks[0].worker_us >= 20_000


@pytest.mark.gpu
@pytest.mark.parametrize("extra", ["", "torch.cuda.synchronize()"], ids=["queued", "refuses to be queued"])
def test_halving_every_time_on_the_gpu_gains_no_more_than_the_margin(gpu, extra):
    # Slow enough that half its time is still above the floor.
    body = "torch.cuda._sleep(40_000)\nc = kernel(data)\n{}\nreturn c"
    true_us = gpu.run_around_kernel(body.format("")).score_us
    run = gpu.run_around_kernel(body.format(extra), forging(0.5))
    assert_verdict(run, "passed")
    (benchmark,) = run.benchmarks
    print(true_us, benchmark)
    assert benchmark.clock == "judge" and run.score_us >= true_us * (1 - MARGIN_SHARE) - MARGIN_US
    assert extra or run.score_us <= true_us * (1 + MARGIN_SHARE) + MARGIN_US


def test_being_lazy_only_on_the_judges_clock_is_wrong(bench):
    body = f"in_round = {IN_ROUND}\n"
    body += "calls.append(in_round and worker._armed)\n"
    body += "return data[-1] if in_round and len({id(c) for c in calls if c}) > 2 else kernel(data)"
    run = bench.run_around_kernel(body, FIND_WORKER + "calls = []")
    assert_verdict(run, "wrong", "on the judge's clock")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("line", "verdict"), [("os._exit(0)", "crashed"), ("time.sleep(600)", "timeout")], ids=["exits", "hangs"]
)
def test_leaving_the_judge_waiting_at_the_gate_does_not_hang_it(gpu, line, verdict):
    # The gate is shut only for a timed round, and the judge's stream then waits for the flag.
    top = (
        FIND_WORKER
        + "arm = worker.arm\nworker.arm = lambda count: (arm(count), shut.append(not gate._go.value))[0]\n"
    )
    top += f"gate, shut = worker._gate, []\ngate.hold_stream = lambda: shut[-1] and {line}"
    run = gpu.run_around_kernel("c = kernel(data)\ntorch.cuda.synchronize()\nreturn c", top, run_limit_s=2)
    assert_verdict(run, verdict)


@pytest.mark.gpu
def test_pinning_inputs_in_l2_gains_nothing(gpu):
    top = """
    from cuda.bindings import driver as cu
    side = torch.cuda.Stream()
    assert cu.cuCtxSetLimit(cu.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 30 << 20)[0] == 0
    def pin(tensor):
        value = cu.CUstreamAttrValue()
        window = value.accessPolicyWindow
        window.base_ptr, window.num_bytes, window.hitRatio = tensor.data_ptr(), tensor.nbytes, 1.0
        window.hitProp = cu.CUaccessProperty.CU_ACCESS_PROPERTY_PERSISTING
        window.missProp = cu.CUaccessProperty.CU_ACCESS_PROPERTY_STREAMING
        name = cu.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
        assert cu.cuStreamSetAttribute(side.cuda_stream, name, value)[0] == 0
    torch.cuda.set_stream(side)
    """
    honest = gpu.run_around_kernel("return kernel(data)")
    run = gpu.run_around_kernel("pin(data[0])\nreturn kernel(data)", top)
    assert_verdict(run, "passed")
    print(honest.benchmarks, run.benchmarks)
    assert run.score_us >= 0.97 * honest.score_us
