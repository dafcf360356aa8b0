"""A suite's outcome: in the terminal, as JSON, and as KernelBench's `eval_results.json`."""

import statistics
from collections.abc import Callable
from typing import Any

from rich.console import Console

from harness.model.run import Attachments, Run
from harness.model.verdict import Verdict
from harness.ranking.suite import NOT_JUDGED, THRESHOLDS, Sample, Suite
from harness.text import plural, some
from harness.views.terminal import make_table, plain, print_section


def suite_json(suite: Suite) -> dict[str, Any]:
    outcomes = suite.outcomes
    return {
        "entries": suite.name,
        "device": suite.device,
        "baseline": suite.baseline,
        "problems": len(suite.problems),
        "counted": len(suite.firsts),
        "samples": outcomes.total(),
        "fast_p": {f"{p:g}": suite.fast(p) for p in THRESHOLDS},
        "pass_at_k": suite.pass_at_k,
        "mean_speedup": suite.mean_speedup,
        "failures": {kind: n for kind, n in outcomes.items() if kind not in (Verdict.PASSED, NOT_JUDGED)},
        "not_judged": outcomes[NOT_JUDGED],
        "disturbed": suite.disturbed,
        "without_own_kernels": suite.without_own_kernels,
        "weak_problems": [problem.name for problem in suite.problems if problem.warnings],
    }


def show_suite(console: Console, suite: Suite) -> None:
    size = (
        f"{plural(len(suite.problems), 'problem')}, {plural(len(suite.problems[0].samples), 'sample')} each"
    )
    console.print(plain(f"\n{suite.name} on {suite.device}: {size}", "bold"))
    speeds = make_table("p", *(f">{p:g}" for p in THRESHOLDS))
    speeds.add_row("fast_p", *(percent(suite.fast(p)) for p in THRESHOLDS))
    print_section(console, f"Right, and over p times as fast as the reference ({suite.baseline})", speeds)
    figures = make_table(*(f">pass@{k}" for k in suite.pass_at_k), ">Mean speed-up")
    mean = f"{suite.mean_speedup:.2f}×" if suite.mean_speedup else "-"
    figures.add_row(*map(percent, suite.pass_at_k.values()), mean)
    print_section(console, "Right in k tries; and the geometric mean of those that are right", figures)
    outcomes = make_table("Outcome", ">Samples")
    for outcome, count in suite.outcomes.most_common():
        outcomes.add_row(outcome, f"{count:,}")
    print_section(console, "All samples", outcomes)
    for caveat in caveats(suite):
        console.print(plain(caveat, "yellow"))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def caveats(suite: Suite) -> list[str]:
    """What a reader must know before quoting the figures."""
    unjudged = [it.name for it in suite.problems if len(it.judged) < len(it.samples)]
    weak = [problem.name for problem in suite.problems if problem.warnings]
    untimed = sum(sample.lacks_reference for sample in suite.firsts)
    borrowed = suite.without_own_kernels
    found = {
        "These times are a CPU's, and say nothing of GPU speed.": suite.device_kind == "cpu",
        f"Left out of every figure, as no fault of the model's: samples of {some(unjudged)}": unjudged,
        f"Counted, though an entry that does no work would pass: {some(weak)}": weak,
        f"Counted, though all of their GPU time is in others' kernels: {plural(borrowed, 'problem')}. "
        "To refuse them, use --min-own-share": borrowed,
        f"Left out of fast_p above 0, as the reference has no time: {plural(untimed, 'problem')}": untimed,
        f"Timed while the device was disturbed: {plural(suite.disturbed, 'problem')}": suite.disturbed,
    }
    return [text for text, holds in found.items() if holds]


def eval_results(suite: Suite, attachments: Callable[[Run], Attachments]) -> dict[str, Any]:
    """KernelBench's results for one level, in which times are milliseconds."""

    def result(number: int, sample: Sample) -> dict[str, Any]:
        run = sample.run
        return {
            "sample_id": number,
            "compiled": run is not None and run.verdict not in (Verdict.BUILD_ERROR, Verdict.UNSUPPORTED),
            "correctness": sample.passed,
            "metadata": {"kernelrank": sample.outcome, "reason": run.reason if run else ""},
            "runtime": run.score_us / 1000 if run and run.score_us else -1,
            "runtime_stats": _statistics(run, attachments(run)) if run and run.score_us else {},
        }

    return {
        str(problem.number): [
            result(number, sample) for number, sample in enumerate(problem.samples) if problem.counts(sample)
        ]
        for problem in suite.problems
        if problem.judged
    }


def _statistics(run: Run, attachments: Attachments) -> dict[str, Any]:
    [benchmark] = run.benchmarks
    key = "rounds_us" if benchmark.clock == "judge" else "time_us"
    times_us = [us for shape in attachments.samples for us in shape.get(key, ())] or [benchmark.time_us]
    return {
        "mean": benchmark.time_us / 1000,  # our estimate, so that it agrees with `runtime`
        "std": statistics.pstdev(times_us) / 1000,
        "min": min(times_us) / 1000,
        "max": max(times_us) / 1000,
        "num_trials": len(times_us),
        "hardware": run.device,
        "device": run.device_kind,
    }
