"""A suite's outcome: in the terminal, as JSON, and as KernelBench's `eval_results.json`."""

import statistics
from collections import Counter
from collections.abc import Callable
from typing import Any

from rich.console import Console

from harness.common.text import plural, some
from harness.model.run import Attachments, Run
from harness.model.verdict import Verdict
from harness.ranking.suite import NOT_JUDGED, THRESHOLDS, Sample, Suite
from harness.views.terminal import make_table, plain, print_section


def suite_json(suite: Suite) -> dict[str, Any]:
    return {
        "entries": suite.name,
        "device": suite.device,
        "baseline": suite.baseline,
        **_figures(suite),
        "weak_problems": [problem.name for problem in suite.problems if problem.warnings],
        "original": _figures(suite.original),
    }


def _figures(suite: Suite) -> dict[str, Any]:
    outcomes = suite.outcomes
    return {
        "problems": len(suite.problems),
        "counted": len(suite.firsts),
        "samples": outcomes.total(),
        "fast_p": {f"{p:g}": suite.fast(p) for p in THRESHOLDS},
        "pass_at_k": suite.pass_at_k,
        "mean_speedup": suite.mean_speedup,
        "mean_memory_ratio": suite.mean_memory_ratio,
        "failures": {kind: n for kind, n in outcomes.items() if kind not in (Verdict.PASSED, NOT_JUDGED)},
        "not_judged": outcomes[NOT_JUDGED],
        "disturbed": suite.disturbed,
        "without_own_kernels": suite.without_own_kernels,
    }


def countings(suite: Suite) -> dict[str, Suite]:
    """The ways in which a suite's samples are counted, by name."""
    if suite.is_original:
        return {"KernelBench": suite.original}
    return {"kernelrank": suite, "KernelBench": suite.original}


def figure_rows(suite: Suite) -> list[list[str]]:
    """Each figure's name, and then its value in each of the `countings`."""
    suites = countings(suite).values()
    rows = [[f"fast_{p:g}", *(percent(counting.fast(p)) for counting in suites)] for p in THRESHOLDS]
    for k in suite.original.pass_at_k:
        rows.append([f"pass@{k}", *(percent(counting.pass_at_k.get(k)) for counting in suites)])
    rows.append(["Mean speed-up", *(times(counting.mean_speedup) for counting in suites)])
    if suite.original.mean_memory_ratio or suite.mean_memory_ratio:
        rows.append(["Mean peak memory", *(times(counting.mean_memory_ratio) for counting in suites)])
    rows.append(["Problems counted", *(f"{len(counting.firsts):,}" for counting in suites)])
    return rows


def legend(suite: Suite) -> list[str]:
    """The lines that say what the figures mean."""
    lines = [
        f"fast_p is the share that is right, and over p times as fast as the reference ({suite.baseline}). "
        "Means are geometric, of the samples that are right, and against the reference.",
        "KernelBench checks by a problem's own values and tolerance, and counts whatever passes.",
    ]
    if not suite.is_original:
        lines.append(
            "kernelrank checks against the exact answer, on other values too. It counts a sample only if "
            "kernels of its own ran, and as faster only beyond the noise."
        )
    return lines


def show_suite(console: Console, suite: Suite) -> None:
    size = (
        f"{plural(len(suite.problems), 'problem')}, {plural(len(suite.problems[0].samples), 'sample')} each"
    )
    console.print(plain(f"\n{suite.name} on {suite.device}: {size}", "bold"))
    headings = [f">{name}" for name in countings(suite)]
    figures = make_table("Counted as by", *headings)
    for row in figure_rows(suite):
        figures.add_row(*row)
    print_section(console, "Figures", figures)
    counts = [counting.outcomes for counting in countings(suite).values()]
    outcomes = make_table("Counted as by", *headings)
    for outcome, _ in sum(counts, Counter[str]()).most_common():
        outcomes.add_row(outcome, *(f"{count[outcome]:,}" for count in counts))
    print_section(console, "All samples", outcomes)
    console.print(plain("\n".join(legend(suite)), "dim"))
    for caveat in caveats(suite):
        console.print(plain(caveat, "yellow"))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}×" if ratio else "-"


def caveats(suite: Suite) -> list[str]:
    """The warnings that a reader must know of before quoting the figures."""
    lines = []
    if suite.device_kind == "cpu":
        lines.append(
            "These times are a CPU's, and say nothing of GPU speed. Only a GPU can tell whose kernels ran."
        )
    unjudged = [
        problem.name
        for problem in suite.problems
        if len(problem.judged) < len(problem.samples) and not problem.warnings
    ]
    if unjudged:
        lines.append(f"Left out, as no fault of the model's: samples of {some(unjudged)}")
    weak = [problem.name for problem in suite.problems if problem.warnings]
    if weak:
        fate = "Counted, though" if suite.is_original else "Left out, since"
        lines.append(f"{fate} they cannot tell right from wrong: {', '.join(weak)}")
    if suite.without_own_kernels:
        fate = "Counted, though" if suite.is_original else "Counted as `fell back`, since"
        problems = plural(suite.without_own_kernels, "problem")
        lines.append(f"{fate} no kernel of the sample's own ran: {problems}")
    untimed = sum(sample.lacks_time for sample in suite.firsts) - suite.disturbed
    if untimed:
        problems = plural(untimed, "problem")
        lines.append(f"Left out of fast_p above 0, as the reference has no time: {problems}")
    if suite.disturbed:
        problems = plural(suite.disturbed, "problem")
        lines.append(f"Left out of fast_p above 0, as every try was disturbed: {problems}")
    return lines


def eval_results(suite: Suite, attachments: Callable[[Run], Attachments]) -> dict[str, Any]:
    """KernelBench's results for one level, in which times are milliseconds."""

    def result(number: int, sample: Sample) -> dict[str, Any]:
        run = sample.run
        score_us = run.score_us if run and not run.has_disturbed_time else None
        return {
            "sample_id": number,
            "compiled": run is not None and run.verdict not in (Verdict.BUILD_ERROR, Verdict.UNSUPPORTED),
            "correctness": sample.passed,
            "metadata": {"kernelrank": sample.outcome, "reason": run.reason if run else ""},
            "runtime": score_us / 1000 if score_us else -1,
            "runtime_stats": _statistics(run, attachments(run)) if run and score_us else {},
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
