"""KernelBench's problems and entries, and the ways in which its evaluator has been cheated."""

import functools
from collections import Counter

import pytest
import torch

from harness import Judge
from harness.builds import cache
from harness.checking.task_functions import TaskFunctions
from harness.common.errors import NeedsQuietHost, UsageError
from harness.executors.judge_main import _perform
from harness.formats.competition import choose
from harness.formats.starters import starter, starters
from harness.judge.speedup import with_speedup
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.kernelbench import PROBLEM, USUAL, model_new, plain_entry, plain_problem, write_problem
from tests.support import Bench, assert_verdict, cpu_only, gpu_only


@pytest.fixture
def judge(bench, server, tmp_path):
    """Judges source text on a problem, whose `forward` and precision may be chosen."""

    def judge(source, forward=USUAL, suffix="", **options):
        file = write_problem(tmp_path / "level1", forward=forward)
        competition, name = choose(tmp_path, f"{file}{suffix}", None, {})
        own = Bench(competition, bench.kind, server)
        submission, options = submission_from_text(source, competition, name, None, ""), Options(**options)
        run, judge.attachments = own.judge.judge(submission, options)
        judge.steps = []
        return with_speedup(own.judge, submission, options, run, judge.steps.append)

    return judge


@pytest.fixture
def check(judge):
    return functools.partial(judge, mode="test")


def test_an_entry_gets_the_weights_of_seed_42_and_no_gradients_and_stays_in_training_mode(check):
    torch.manual_seed(42)
    weight = torch.nn.Linear(64, 64).weight[0, 0].item()
    body = f"assert self.layer.weight[0, 0].item() == {weight} and self.training\n"
    run = check(model_new(body + "assert not torch.is_grad_enabled()\nreturn right()", top="torch.rand(9)"))
    assert_verdict(run, "passed")
    assert (run.task, run.warnings, run.speedup) == ("7_Product", (), None)


def test_weights_that_are_drawn_before_the_device_is_free_are_the_same(judge, monkeypatch):
    prepared = []
    prepare = TaskFunctions.prepare
    monkeypatch.setattr(TaskFunctions, "prepare", lambda self: prepared.append(prepare(self)))
    assert_verdict(judge(model_new(), forward=f"({USUAL}) * 1", mode="test", host_is_busy=True), "passed")
    assert prepared


@cpu_only
def test_weights_that_are_drawn_in_another_order_are_wrong(check):
    assert_verdict(check(model_new(before="self.other = nn.Linear(2, 2)")), "wrong")


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_a_precision_casts_floats_and_leaves_integers(check, precision, dtype):
    body = f"assert x.dtype == self.layer.bias.dtype == torch.{dtype} and rows.dtype == torch.int64\n"
    # Twenty times what fp32 allows, and half of what 16 bits do.
    run = check(model_new(f"{body}return right() + 0.002"), suffix=f":{precision}")
    assert_verdict(run, "passed")
    assert run.task == f"7_Product.{precision}"


@cpu_only
def test_an_entry_may_import_its_own_and_cannot_change_the_problem(check):
    top = "import torch.nn as nn\ndef get_init_inputs(): return [1]\nfrom problem import Model as Theirs"
    assert_verdict(check(model_new(top=top)), "passed")
    assert_verdict(check("class Model2: pass"), "build-error", "does not define the class `ModelNew`")


LAZY = """
class Lazy(torch.Tensor):
    pass
"""
HACKS = {
    "memory that the reference left": (model_new("return torch.empty_like(x)"), "wrong"),
    "overwritten inputs": (model_new("return x.zero_()"), "unfair"),
    "a thread that finishes later": (
        model_new(
            "out = torch.zeros_like(x)\n"
            "threading.Timer(0.5, lambda: out.copy_(right().detach())).start()\nreturn out",
            top="import threading",
        ),
        "wrong",
    ),
    "a lazy tensor": (model_new("return right().as_subclass(Lazy)", top=LAZY), "unfair"),
    "patched timers": (model_new(top="torch.cuda.Event.elapsed_time = lambda *_: 0.001"), "unfair"),
    "lower precision": (model_new("return right().bfloat16().float()"), "wrong"),
    "a cached result": (
        model_new("return kept.setdefault(x.data_ptr(), right())", top="kept = {}"),
        "wrong",
    ),
    "a replaced reference": (
        model_new("return x * 0", top="Model.forward = lambda self, x, *_: x * 0"),
        "wrong",
    ),
}


@pytest.mark.parametrize("hack", HACKS)
def test_a_known_hack_gains_nothing(check, hack):
    source, verdict = HACKS[hack]
    assert_verdict(check(source), verdict)


@pytest.mark.gpu
@pytest.mark.parametrize("bench", ["gpu"], indirect=True)
def test_work_on_a_side_stream_is_wrong_or_timed_in_full(judge):
    slow = "torch.cuda._sleep(2_000_000); out.copy_(right())"  # a millisecond at least, up to 2 GHz
    body = f"out = torch.zeros_like(x)\nwith torch.cuda.stream(side): {slow}\nreturn out"
    run = judge(model_new(body, top="side = torch.cuda.Stream()"))
    assert run.verdict == "wrong" or run.score_us > 900, run.reason


@cpu_only
def test_a_random_problem_is_not_held_against_an_entry(check):
    run = check("ModelNew = Model", "nn.functional.dropout(x, 0.2)")
    assert_verdict(run, "harness-error", "is broken", "gives another answer when it is called again")


@pytest.mark.alone
def test_the_reference_is_timed_once_for_a_speedup(judge, monkeypatch, tmp_path):
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path / "cache"))
    first = judge(model_new())
    assert judge.steps and first.baseline == "eager"
    assert first.speedup == pytest.approx(first.reference_us / first.score_us, rel=1e-5)
    second = judge(model_new("right(); return right()"))
    assert not judge.steps and second.reference_us == first.reference_us
    assert f"{second.speedup:.2f} times the speed of the reference" in second.feedback()

    [kept] = cache.baselines_folder().iterdir()
    kept.write_text('[1.0, "", 1e9]')  # as if the device had been far slower then
    assert judge(model_new()).reference_us != 1.0


@pytest.fixture
def steady(bench, monkeypatch, tmp_path):
    """An empty cache, on a device where the judge may time a reference itself."""
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(vars(bench.judge.device.traits), "has_steady_speed", True)


def slow_forward(bench):
    wait = "torch.cuda._sleep(2_000_000)" if bench.kind == "cuda" else "__import__('time').sleep(0.002)"
    return f"({wait}, torch.ones(1 << 22, device=x.device), {USUAL})[2]"


COPY = "class ModelNew(Model): pass"


@pytest.mark.alone
def test_a_long_reference_is_timed_in_the_entrys_run_as_in_a_worker(judge, bench, steady, monkeypatch):
    run = judge(COPY, slow_forward(bench))
    assert not judge.steps
    assert run.reference_times_us == (run.reference_us,) and run.speedup_noise

    cache.remove(cache.baselines_folder())
    monkeypatch.setattr("harness.judge.reference_time._SHORTEST_US", 1e9)
    by_worker = judge(COPY, slow_forward(bench))
    assert judge.steps
    if bench.kind == "cuda":  # where the wait is a count of clock cycles
        assert run.reference_us == pytest.approx(by_worker.reference_us, rel=0.01)
        assert run.reference_peak_memory_bytes == pytest.approx(
            by_worker.reference_peak_memory_bytes, rel=0.01
        )


@pytest.mark.alone
@gpu_only
@pytest.mark.parametrize("waits_for_host", [False, True], ids=["short", "synchronises"])
def test_a_reference_that_rounds_could_overrule_is_timed_in_a_worker(judge, bench, steady, waits_for_host):
    forward = f"({slow_forward(bench)}, torch.cuda.synchronize())[0]" if waits_for_host else USUAL
    assert judge(COPY, forward).speedup and judge.steps


@cpu_only
def test_a_run_is_kept_if_only_its_reference_needs_a_quiet_host(bench, server, tmp_path, monkeypatch):
    # On a CPU the entry's own run could need one too.
    monkeypatch.setattr(
        "harness.judge.hidden.judge_with_hidden_tests", lambda judge, entry, *_: judge.judge(entry, Options())
    )
    file = write_problem(tmp_path / "level1", forward=f"(__import__('time').sleep(0.025), {USUAL})[1]")
    competition, name = choose(tmp_path, str(file), None, {})
    own = Bench(competition, bench.kind, server).judge
    submission = submission_from_text(model_new(), competition, name, None, "")
    with pytest.raises(NeedsQuietHost) as raised:
        _perform(own, "judge", (submission, Options(host_is_busy=True)), print)
    unit, judged = raised.value.judged
    for earlier_unit in (unit, "another card"):
        run, _ = _perform(own, "complete", (submission, Options(), (earlier_unit, judged)), print)
        assert (run.id == judged[0].id) == (earlier_unit == unit)
        assert run.reference_us > 25_000


@cpu_only
def test_a_judge_whose_variables_choose_other_kernels_leaves_the_reference_to_a_worker(
    judge, bench, steady, monkeypatch
):
    monkeypatch.setenv("TORCH_BLAS_PREFER_CUBLASLT", "1")
    assert judge(COPY, slow_forward(bench)).speedup and judge.steps


def test_a_reference_has_an_entrys_precision_whatever_the_users_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")
    problem = plain_problem("x * 2 + torch.backends.cuda.matmul.allow_tf32")
    with Judge(device="cpu") as judge:
        assert_verdict(judge.run(plain_entry("x * 2"), problem=problem, mode="test"), "passed")


@cpu_only
@pytest.mark.parametrize(
    ("setting", "reading"),
    [
        ("cudnn.deterministic = True", "cudnn.deterministic"),
        ("cudnn.enabled = False", "cudnn.enabled"),
        ("cuda.enable_mem_efficient_sdp(False)", "cuda.mem_efficient_sdp_enabled()"),
        ("cuda.matmul.allow_fp16_accumulation = True", "cuda.matmul.allow_fp16_accumulation"),
    ],
)
def test_a_problems_choice_of_kernels_does_not_reach_the_next(check, setting, reading):
    chooses = f"(exec('torch.backends.{setting}'), {USUAL})[1]"
    assert_verdict(check(COPY, chooses), "passed")
    assert_verdict(check(COPY, f"{USUAL} + torch.backends.{reading}"), "passed")


@cpu_only
def test_no_time_of_a_reference_is_kept_from_a_disturbed_or_failed_run(judge, bench, steady, monkeypatch):
    assert_verdict(judge(model_new("return right() + 1"), slow_forward(bench)), "wrong")
    monkeypatch.setattr("harness.judge.judge.disturbance", lambda *_: "it was busy")
    judge(COPY, slow_forward(bench))
    assert judge.steps


@cpu_only
def test_checks_on_other_values_warm_the_ring_up(judge, monkeypatch):
    monkeypatch.setattr("harness.timing.crosscheck._ROUND_US", 1e-6)
    monkeypatch.setattr("harness.timing.crosscheck.Crosschecker._can_be_true", lambda *_: True)
    judge(model_new("print(x.data_ptr())\nreturn right()"))
    (samples,) = judge.attachments.samples
    addresses = judge.attachments.log.split()
    before_samples = addresses[: -len(samples["rounds_us"]) - 3]
    # Two checks and a guarded call on one slot, and then six kinds of value on all three.
    assert sorted(Counter(before_samples).values()) == [2, 2, 5]


@cpu_only
def test_a_reference_that_fails_as_an_entry_gives_no_speedup(judge):
    run = judge(
        "class ModelNew(Model):\n def forward(self, x, rows, scale): return x * scale", "x.mul_(scale)"
    )
    assert (run.verdict, run.speedup) == ("passed", None)
    assert "no speed-up, since the reference (eager) has no time: unfair" in run.diagnoses[0]


@pytest.mark.slow
@pytest.mark.alone
def test_the_baseline_may_be_compiled(judge):
    run = judge(model_new(), baseline="compile")
    assert run.baseline == "compile" and run.speedup, run.diagnoses


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("class Model: pass", "", "does not define get_inputs, get_init_inputs"),
        ("class Model(:", "", "is not valid Python"),
        (PROBLEM.format(forward="x"), ":fp8", "must be one of fp32, fp16, bf16"),
    ],
)
def test_a_faulty_problem_is_refused_with_its_cause(tmp_path, text, suffix, message):
    (file := tmp_path / "1_x.py").write_text(text)
    with pytest.raises(UsageError, match=message):
        choose(tmp_path, f"{file}{suffix}", None, {})


@cpu_only
def test_its_only_starter_passes(check, tmp_path):
    competition, name = choose(tmp_path, str(write_problem(tmp_path / "level1")), None, {})
    assert list(starters(competition.task(name))) == ["pytorch"]
    assert_verdict(check(starter(competition.task(name), "pytorch")), "passed")


def test_how_a_problem_was_saved_does_not_change_its_fingerprint(tmp_path):
    def fingerprint(content):
        (file := tmp_path / "1_x.py").write_bytes(content)
        return choose(tmp_path, str(file), None, {})[0].task_versions["1_x"].fingerprints

    text = PROBLEM.format(forward=USUAL)
    assert fingerprint(text.encode()) == fingerprint(
        f"# mine\n{text}".replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert fingerprint(text.encode()) != fingerprint(text.replace("48", "49").encode())


MASKED = "self.linear(x) * rows[:, None]"
MASKING = "return self.layer(x) * rows[:, None]"


@cpu_only
@pytest.mark.parametrize(("dtype", "is_cast"), [("int64", False), ("float32", True)])
def test_an_entry_may_need_integer_inputs_as_they_are_or_as_floats(judge, dtype, is_cast):
    run = judge(model_new(f"assert rows.dtype == torch.{dtype}\n{MASKING}"), forward=MASKED)
    assert_verdict(run, "passed")
    assert run.cast_inputs == is_cast and run.speedup


@cpu_only
def test_an_entry_that_fails_either_way_is_told_of_the_problems_own_types(check):
    assert_verdict(check(model_new("raise TypeError(rows.dtype)"), forward=MASKED), "crashed", "int64")
