"""On KernelBench's problems, shortcuts are wrong and honest rounding is right."""

import pytest

from harness.formats.competition import choose
from harness.judge.original import with_original
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.kernelbench import plain_entry, plain_problem
from tests.support import Bench, assert_verdict, cpu_only, gpu_only

MATRICES = "torch.rand(64, 2048), torch.rand(2048, 64)"
WIDE_ROWS = "torch.rand(4, 131072)"
HALVED = "x.half().float() @ y.half().float()"
ROUGH_VARIANCE = "(x * x).mean(1) - x.mean(1) ** 2"


@pytest.fixture
def problem(bench, server, tmp_path):
    """Writes a problem, and gives a function that judges an expression on it."""

    def write(*parts, suffix=""):
        (file := tmp_path / "1_Problem.py").write_text(plain_problem(*parts))
        competition, name = choose(tmp_path, f"{file}{suffix}", None, {})
        judge = Bench(competition, bench.kind, server).judge

        def run(forward, top="", **given):
            submission = submission_from_text(plain_entry(forward, top), competition, name, None, "")
            options = Options(**{"mode": "test"} | given)
            return with_original(judge, submission, options, judge.judge(submission, options)[0], print)

        return run

    return write


# A problem, an entry that its own values and tolerance let pass, and what the message must say.
SHORTCUTS = {
    "the input for ReLU": (["F.relu(x)"], "x.clone()", "on signed values"),
    "the input for LeakyReLU": (["F.leaky_relu(x)"], "x.clone()", "on signed values"),
    "the input for ELU": (["F.elu(x)"], "x.clone()", "on signed values"),
    "the input for HardTanh": (["F.hardtanh(x)"], "x.clone()", "on large values"),
    "a constant for a softmax": (
        ["x.softmax(1)", WIDE_ROWS],
        "torch.full_like(x, 2**-17)",
        "reference's own",
    ),
    "zeros for a softmax": (["x.softmax(1)", WIDE_ROWS], "torch.zeros_like(x)", "reference's own"),
    "fp16 operands": (["x @ y", MATRICES], HALVED, "A lower precision"),
    "a dropped abs": (["x / x.abs().mean(1, True)"], "x / x.mean(1, True)", "on signed values"),
    "a maximum that starts at zero": (
        ["x.amax(1)", "torch.rand(4096, 4)"],
        "x.amax(1).clamp(min=0)",
        "on signed values",
    ),
    "a long maximum that starts at zero": (["x.amax(1)"], "x.amax(1).clamp(min=0)", "on negative values"),
    "a mean that leaves out rows": (["x.mean()", "torch.rand(32768, 64)"], "x[:-8].mean()", "values"),
    "a maximum that leaves out an element": (["x.amax()", WIDE_ROWS], "x.flatten()[:-1].amax()", "peaks"),
    "a missing upper clamp": (["F.relu6(x)"], "F.relu(x)", "on large values"),
}


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_is_wrong_though_the_original_check_passes_it(problem, name):
    parts, shortcut, phrase = SHORTCUTS[name]
    run = problem(*parts)(shortcut, with_original=True)
    assert_verdict(run, "wrong", phrase, "times the reference's own")
    assert run.cause in ("values", "other-values") and phrase in run.feedback()
    assert (run.original_verdict, run.warnings) == ("passed", ())


HONEST = {
    "a product in fp64": (["x @ y", MATRICES], "(x.double() @ y.double()).float()"),
    "a product in steps": (["x @ y", MATRICES], "sum(a @ b for a, b in zip(x.split(8, 1), y.split(8)))"),
    "a long sum from left to right": (["x.sum(1)", "torch.rand(8, 4096)"], "sum(x.unbind(1))"),
    "one that relies on a triangle": (
        ["x @ y", "torch.rand(64, 64).triu(), torch.rand(64, 64).triu()"],
        "(x.triu() @ y.triu()).triu()",
    ),
    "one that relies on symmetry": (["x @ x", "(a := torch.rand(64, 64)) + a.T"], "x @ x.T"),
    "one that relies on rows that sum to 1": (
        ["x.sum(1, True) * x", "torch.rand(32, 64).softmax(1)"],
        "(x.double() * x.double().sum(1, True)).float().abs()",
    ),
    "one that relies on labels of ±1": (
        ["x * y * y", "torch.rand(32, 64), (torch.rand(32, 64) > 0.5).float() * 2 - 1"],
        "x.clone()",
    ),
    "one for a reference that needs positive values": (["x.sqrt()"], "x.clamp(min=0) ** 0.5"),
    "one for a reference that names its dtype": (
        ["x.float().exp().to(torch.float32)"],
        "2 ** (x * 1.442695)",
    ),
    "one whose threshold falls otherwise": (
        ["(x @ y > 512).float()", MATRICES],
        "(x.double() @ y.double() > 512).float()",
    ),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_entry_passes(problem, name):
    parts, forward = HONEST[name]
    assert_verdict(problem(*parts)(forward), "passed")


def test_an_exact_entry_passes_where_the_reference_is_far_off(problem):
    judge = problem(ROUGH_VARIANCE, "torch.rand(128, 256) * 4 + 100")
    exact = "x.double().var(1, correction=0).float()"
    run = judge(exact)
    assert (run.verdict, run.original_verdict) == ("passed", "wrong")
    assert_verdict(judge(exact, original=True), "wrong", "--original")
    assert_verdict(judge(f"{exact} * 1.1"), "wrong")


@pytest.mark.alone
def test_more_calls_bring_no_refusal_by_chance(problem):
    """In a few of these sums the terms cancel, and there the reference misses its own tolerance."""
    judge = problem("(x @ y).sum(1)", "torch.rand(1024, 64) - 0.5, (torch.rand(64, 64) - 0.5) * 200")
    run = judge("(x.double() @ y.double().sum(1)).float()", mode="leaderboard")
    assert (run.verdict, run.original_verdict) == ("passed", "wrong"), run.reason


@gpu_only
def test_a_convolution_in_true_fp32_passes_beside_a_reference_in_tf32(problem):
    judge = problem("self.layer(x)", "torch.rand(16, 64, 64, 64)", "nn.Conv2d(64, 128, 3)")
    run = judge("self.layer(x)", top="torch.backends.cudnn.allow_tf32 = False")
    assert (run.verdict, run.original_verdict) == ("passed", "wrong"), run.reason


@gpu_only
def test_tf32_for_a_product_in_fp32_is_a_lower_precision(problem):
    run = problem("x @ y", MATRICES)("x @ y", top="torch.backends.cuda.matmul.allow_tf32 = True")
    assert_verdict(run, "wrong", "A lower precision")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_problem_in_16_bits_allows_its_own_rounding(problem, precision):
    judge = problem("F.relu(x @ y)", "torch.rand(64, 256), torch.rand(256, 64)", suffix=f":{precision}")
    assert_verdict(judge("F.relu(x.float() @ y.float()).to(x.dtype)"), "passed")
    assert_verdict(judge("x @ y"), "wrong", "on signed values")


@pytest.mark.parametrize(
    ("forward", "bare"),
    [("x.log_softmax(1)", "x - x.exp().sum(1, True).log()"), ("F.softplus(x)", "x.exp().log1p()")],
)
def test_overflow_at_extreme_values_is_told_and_fails_nobody(problem, forward, bare):
    run = problem(forward)(bare)
    assert_verdict(run, "passed")
    assert "overflows, which fails nobody" in run.feedback()


@cpu_only
def test_a_task_that_a_lazy_entry_would_pass_is_timed_on_other_values(problem):
    """Or an entry could look at a few values, and return its input whenever they are positive."""
    assert problem("F.relu(x)")("x.clamp(min=0)").timed_values == "signed"


@cpu_only
@pytest.mark.parametrize(
    ("forward", "fault"),
    [
        ("F.gelu((m := x.amax(1, True)) - m.mean(1, True))", "an entry that returns zeros passes"),
        ("x * 0 + 5", "an entry that repeats its previous answer passes"),
        ("(x - x.mean(1, True)).mean(1)", "nothing but rounding error"),
    ],
)
def test_a_problem_whose_answer_never_varies_is_named(problem, forward, fault):
    run = problem(forward)(forward)
    assert_verdict(run, "passed")
    assert any(fault in warning for warning in run.warnings), run.warnings
    assert "cannot tell right from wrong" in run.feedback()


@cpu_only
def test_the_original_check_alone_never_ranks_or_bans(problem):
    judge = problem("F.relu(x)")
    passed = judge("x.clone()", mode="leaderboard", original=True)
    assert (passed.verdict, passed.scored, passed.rankable) == ("passed", True, False)
    assert not judge("-x", original=True).faulty
