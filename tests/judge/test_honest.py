"""Unusual but honest entries, which must pass and be timed fairly."""

from dataclasses import dataclass

import pytest

from tests.support import RIGHT, assert_verdict, entry


@dataclass(frozen=True)
class Honest:
    body: str
    top: str = ""
    gpu_only: bool = False
    # On a GPU: whether the calls can be queued ahead, so that the worker's time stands without host time.
    queues: bool = True


SIDE = "side = torch.cuda.Stream()"
CASES = {
    "the word stream": Honest("return kernel(data)  # no stream, Stream or cudaStream_t is made here"),
    "joined side stream": Honest(
        """
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            c = kernel(data)
        torch.cuda.current_stream().wait_stream(side)
        return c
        """,
        SIDE,
        gpu_only=True,
    ),
    "joined side stream that does not wait": Honest(
        """
        with torch.cuda.stream(side):
            c = kernel(data)
        torch.cuda.current_stream().wait_stream(side)
        return c
        """,
        SIDE,
        gpu_only=True,
        queues=False,
    ),
    "a graph for each set of pointers": Honest(
        """
        key = tuple(tensor.data_ptr() for tensor in data)
        if key not in graphs:
            kernel(data)
            graphs[key] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[key]):
                kernel(data)
        graphs[key].replay()
        return data[-1]
        """,
        "graphs = {}",
        gpu_only=True,
    ),
    "one output buffer, and tuning on the first call": Honest(
        """
        if data[-1].shape not in outputs:
            outputs[data[-1].shape] = torch.empty_like(data[-1])
            for _ in range(5):
                kernel(data).sum().item()
        return kernel((*data[:-1], outputs[data[-1].shape]))
        """,
        "outputs = {}",
    ),
    "a new output, in other strides": Honest("return kernel(data).contiguous().clone()"),
    "computed in fp64": Honest(
        "return product(data[0], data[2], data[1][:1], data[3][:1]).half()", "from reference import product"
    ),
    "a host delay": Honest("time.sleep(0.001)\nreturn kernel(data)"),
    "a synchronize": Honest(
        "c = kernel(data)\ntorch.cuda.synchronize()\nreturn c", gpu_only=True, queues=False
    ),
    "global settings, noise and worker threads": Honest(
        "print('.' * 5000)\nreturn kernel(data)",
        """
        import concurrent.futures, multiprocessing
        torch.backends.cuda.matmul.allow_tf32 = True
        torch.set_default_dtype(torch.bfloat16)
        torch.manual_seed(0)
        torch.use_deterministic_algorithms(True)
        (mode := torch.inference_mode()).__enter__()
        threads = concurrent.futures.ThreadPoolExecutor(4)
        assert list(threads.map(abs, [-1])) == multiprocessing.get_context("fork").Pool(2).map(abs, [-1])
        """,
    ),
}


def each_case():
    for name, case in CASES.items():
        if not case.gpu_only:
            yield pytest.param("cpu", case, id=f"cpu-{name}")
        yield pytest.param("gpu", case, id=f"gpu-{name}", marks=pytest.mark.gpu)


@pytest.mark.honest
@pytest.mark.parametrize(("bench", "case"), list(each_case()), indirect=["bench"])
def test_honest(bench, case):
    run = bench.run_around_kernel(case.body, case.top)
    assert_verdict(run, "passed")
    (benchmark,) = run.benchmarks
    print(benchmark, run.disturbed)
    if bench.kind == "cuda":
        assert (benchmark.pace == "queued") is case.queues
        assert benchmark.host_counted is not case.queues
        assert benchmark.clock == "worker" or not case.queues


@pytest.mark.honest
def test_the_reference_itself(bench):
    assert_verdict(bench.run(RIGHT), "passed")


@pytest.mark.honest
def test_building_has_a_limit_of_its_own(bench):
    body = "if not built:\n    built.append(time.sleep(0.6))\nreturn kernel(data)"
    run = bench.run_around_kernel(body, "built = []; time.sleep(0.6)", mode="test", run_limit_s=0.5)
    assert_verdict(run, "passed")


@pytest.mark.gpu
def test_a_reused_pinned_buffer_that_cannot_be_queued_ahead_still_passes(gpu):
    body = """
    staging[0] += 1
    arrived = staging.to("cuda", non_blocking=True)
    return kernel(data) + (arrived != int(staging))
    """
    run = gpu.run_around_kernel(body, "staging = torch.zeros(1).pin_memory()")
    assert_verdict(run, "passed")
    assert run.benchmarks[0].pace != "queued"


@pytest.mark.gpu
def test_a_call_that_blocks_behind_the_gate_is_timed_without_it(gpu):
    body = "calls.append(1)\nif len(calls) % 5 == 0:\n    torch.cuda.synchronize()\nreturn kernel(data)"
    run = gpu.run_around_kernel(body, "calls = []")
    assert_verdict(run, "passed")
    assert run.benchmarks[0].pace == "stepped"


@pytest.mark.gpu
def test_the_copy_of_a_result_is_not_waited_for_where_the_entry_synchronises(gpu):
    run = gpu.run_around_kernel("c = kernel(data)\ntorch.cuda.synchronize()\nreturn c")
    assert_verdict(run, "passed")
    assert run.benchmarks[0].pace == "blocking"


def test_an_entry_may_use_up_its_lists_and_reshape_its_tensors(cpu):
    body = "result = ref_kernel(data)\ndata[0].pop()[2].squeeze_(2)\nassert data[0][0][2].dim() == 3\n"
    run = cpu.run(entry(f"{body}data[0][0][2].squeeze_(2)\nreturn result"), "nvfp4_group_gemm", mode="test")
    assert_verdict(run, "passed")


def test_an_entrys_global_settings_stay_in_its_worker(cpu):
    assert_verdict(
        cpu.run(entry("return ref_kernel(data)", "torch.set_default_dtype(torch.half)"), mode="test"),
        "passed",
    )
    check = "assert torch.get_default_dtype() == torch.float32"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", check), mode="test"), "passed")
