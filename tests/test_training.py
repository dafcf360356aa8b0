"""What a training loop needs of `Judge`."""

import asyncio
import multiprocessing
import os
import re
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

import harness
from harness.model.verdict import Verdict
from tests import kernelbench
from tests.support import RIGHT, ROOT, entry, record, running_with, wait_for

PROBLEM = kernelbench.PROBLEM.format(forward=kernelbench.USUAL)


@pytest.fixture(scope="module")
def judge(private_folders):
    with harness.Judge(device="cpu") as judge:
        yield judge


def hanging():
    """An entry that never ends, and a word on the command line of a process that it starts."""
    marker = uuid.uuid4().hex
    return entry(f"os.system('sleep 600; echo {marker}')"), marker


def test_each_call_may_bring_its_problem_and_a_faulty_one_harms_no_other(judge):
    reply = f"<think>Easy.</think>\n```python\n{kernelbench.model_new()}```\nDone."
    doubled = kernelbench.PROBLEM.format(forward=f"2 * {kernelbench.USUAL}")
    raising = kernelbench.PROBLEM.format(forward="undefined")
    items = [{"source": reply, "problem": problem} for problem in (PROBLEM, raising, doubled)]
    right, broken, wrong = judge.run_many(items, mode="test")
    assert [run.verdict for run in (right, broken, wrong)] == ["passed", "harness-error", "wrong"]
    assert [run.reward() for run in (right, broken, wrong)] == [0.1, None, 0]
    assert right.task != wrong.task and right.task.startswith("problem-")
    assert "A product, and then" in judge.describe(problem=PROBLEM)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"problem": "x = 1"}, "`problem` is no KernelBench problem"),
        ({"problem": "def f(:"}, "`problem`"),
        ({"problem": "#" * 300_000}, "over the limit of 256 KB"),
        ({"problem": PROBLEM, "task": "nvfp4_gemv"}, "not both"),
    ],
)
def test_what_is_no_problem_is_a_usage_error(judge, arguments, cause):
    with pytest.raises(harness.UsageError, match=cause):
        judge.run("", **arguments)


def test_calls_at_once_each_get_their_own_run_and_a_wrong_one_fails_alone(judge):
    async def main():
        sources = ["", RIGHT, RIGHT, entry("os._exit(0)")]
        calls = [judge.arun(source, mode="test", shape="m=128") for source in sources]
        calls.append(judge.arun("", problem=PROBLEM, mode="test", shape="m=128"))
        return await asyncio.gather(*calls, return_exceptions=True)

    *runs, error = asyncio.run(main())
    assert [run.verdict for run in runs] == ["build-error", "passed", "passed", "crashed"]
    assert len({run.id for run in runs}) == 4 and isinstance(error, harness.UsageError)


def test_cancelling_or_a_deadline_ends_a_run_and_no_other(judge):
    source, marker = hanging()

    async def main():
        hung = asyncio.create_task(judge.arun(source, mode="test"))
        await asyncio.to_thread(wait_for, lambda: running_with(marker))
        behind = asyncio.create_task(judge.arun(RIGHT, mode="test"))
        with pytest.raises(TimeoutError, match=r"no verdict within 0\.1 s"):
            await judge.arun(source + "# later", mode="test", deadline_s=0.1)
        hung.cancel()
        return await behind

    assert asyncio.run(main()).verdict == "passed"
    wait_for(lambda: not running_with(marker))


def test_closing_ends_a_run_and_starts_no_other_judge():
    before = set(psutil.Process().children())
    source, marker = hanging()
    judge = harness.Judge(device="cpu")
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(judge.run, source), pool.submit(list, judge.run_many([source, RIGHT]))]
        wait_for(lambda: running_with(marker))
        judge.close()
    assert ["closed" in str(future.exception()) for future in waiting] == [True, True]
    wait_for(lambda: not running_with(marker))
    time.sleep(0.5)
    assert set(psutil.Process().children()) <= before


def verdict_in_worker(judge):
    return judge.run("", mode="test").verdict, len(psutil.Process(os.getpid()).children())


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.slow
def test_it_can_be_handed_to_a_worker_process_where_it_opens_once(judge, start):
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        assert list(pool.map(verdict_in_worker, [judge] * 3)) == [("build-error", 1)] * 3
    assert judge.run("").verdict == "build-error"


@pytest.mark.parametrize(
    ("fields", "reward"),
    [
        ({"speedup": 1.0}, 0.55),
        ({"speedup": 3.0}, 0.775),
        ({}, 0.4),  # at half the hardware's limit
        ({"score_us": 1.0, "benchmarks": (), "mode": "test"}, 0.1),
        ({"speedup": 1.0, "own_share": 0.0}, 0),
        ({"speedup": 1.0, "own_share": 0.02}, 0.011),
        ({"speedup": 9.0, "full_range": False}, 0),
        ({"verdict": Verdict.WRONG}, 0),
        ({"verdict": Verdict.UNSUPPORTED, "cause": "missing-package"}, 0),
        ({"verdict": Verdict.UNSUPPORTED, "cause": "missing-feature"}, 0),
        ({"verdict": Verdict.UNSUPPORTED, "cause": "unsupported-task"}, None),
        ({"verdict": Verdict.HARNESS_ERROR}, None),
        ({"disturbed": "another process"}, None),
        ({"warnings": ("zeros would pass",)}, None),
        ({"original": True}, None),
        ({"baseline": "compile"}, None),
        ({"own_share": None}, None),
    ],
)
def test_the_reward(fields, reward):
    assert record(**{"own_share": 1.0} | fields).reward() == pytest.approx(reward)


@pytest.mark.slow
def test_the_guides_reward_function_runs_in_two_steps_of_grpo(judge, tmp_path):
    trl = pytest.importorskip("trl")
    datasets = pytest.importorskip("datasets")
    guide = (ROOT / "docs" / "researcher.md").read_text()
    names = {"judge": judge}
    exec(re.search(r"def kernel_reward.*?(?=```)", guide, re.DOTALL)[0], names)
    rewards = []

    def reward(completions, **columns):
        # So small a model writes no kernel, so one reply of each group is given a right one.
        replies = [f"{completions[0]}\n```python\n{kernelbench.model_new()}```", *completions[1:]]
        rewards.append(names["kernel_reward"](replies, **columns))
        return rewards[-1]

    rows = datasets.Dataset.from_list([{"prompt": "Write ModelNew.", "problem": PROBLEM}] * 2)
    sizes = {"per_device_train_batch_size": 2, "num_generations": 2, "max_completion_length": 8}
    plain = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    settings = trl.GRPOConfig(str(tmp_path), max_steps=2, **sizes, **plain)
    trainer = trl.GRPOTrainer("distilbert/distilgpt2", reward, settings, train_dataset=rows)
    assert trainer.train().global_step == 2
    assert [(right > 0.1, other) for right, other in rewards] == [(True, 0)] * 2


@pytest.mark.gpu
def test_on_a_gpu_calling_the_reference_earns_nothing():
    with harness.Judge(device="cuda") as judge:
        run = judge.run(RIGHT)
    assert (run.verdict, run.reward()) == ("passed", 0)
