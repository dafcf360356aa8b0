"""What an entry finds around it, and what a record says of it."""

import pytest

from harness.launch.forkserver import ForkServer
from harness.timing import sampling
from tests.support import IN_ROUND, RIGHT, TASKS, Bench, assert_verdict, entry


@pytest.mark.parametrize("task", TASKS)
def test_task_reference_and_utils_mean_the_task_being_judged(cpu, task):
    shape = dict(cpu.competition.task(task).shapes["cpu"].tests[0])
    source = entry(
        f"""
        import typing, reference, utils
        from task import input_t, output_t
        assert len(typing.get_args(input_t)) == len(data)
        own = reference.generate_input(**{shape}, seed=1)
        assert reference.check_implementation(own, ref_kernel(own)) == (True, "")
        assert not utils.make_match_reference(ref_kernel)(own, None)[0]
        return ref_kernel(data)
        """
    )
    assert_verdict(cpu.run(source, task, mode="test"), "passed")


def test_an_entry_is_an_ordinary_module(cpu):
    top = """
    import dataclasses, inspect, io
    assert "an ordinary module" in open(__file__).read()
    sys.stdout = io.StringIO()
    if __name__ == "__main__":
        sys.exit(1)
    """
    body = "assert 'getsource' in inspect.getsource(custom_kernel)\nreturn ref_kernel(data)"
    assert_verdict(cpu.run(entry(body, top), mode="test"), "passed")


def test_calls_have_fresh_values_and_new_versions_and_no_shape_reuses_an_address(bench):
    body = f"""
    a = data[0]
    values = bytes(a.view(torch.uint8)[0, :64, 0].tolist())
    in_round = {IN_ROUND}  # a round's warm-up repeats one set of values
    assert (in_round or values not in seen) and (a.data_ptr(), a._version) not in seen
    seen.update([values, (a.data_ptr(), a._version)])
    assert shapes.setdefault(a.data_ptr(), a.shape) == a.shape
    return ref_kernel(data)
    """
    assert_verdict(bench.run(entry(body, "seen, shapes = set(), {}")), "passed")


def test_a_worker_inherits_no_secret(competition, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    top = "print(os.environ, sys.argv, [open(f'/proc/self/{f}').read() for f in ('environ', 'cmdline')])"
    with ForkServer() as server:
        bench = Bench(competition, "cpu", server)
        assert_verdict(
            bench.run(entry("return ref_kernel(data)", top), mode="test", seed=918273645), "passed"
        )
    log = bench.attachments.log
    assert "PATH" in log and "hunter2" not in log and "918273645" not in log


def test_the_score_follows_from_the_samples_that_are_kept(bench):
    run = bench.run(RIGHT)
    (benchmark,), (kept,) = run.benchmarks, bench.attachments.samples
    assert len(kept["time_us"]) == benchmark.samples >= 3
    times_us = [t for t, late in zip(kept["time_us"], kept["host_counted"], strict=True) if not late]
    assert benchmark.worker_us == pytest.approx(sampling.middle_mean(times_us) - run.event_pair_us, abs=0.01)
    assert run.score_us == (benchmark.worker_us if benchmark.clock == "worker" else benchmark.judge_us)
    assert benchmark.low_us <= benchmark.time_us <= benchmark.high_us
