"""A run's speed-up over its task's reference, which is judged as an entry unless its time is known."""

import dataclasses

from harness.builds.cache import baseline_lock
from harness.common.locks import Progress
from harness.judge.baseline import Baseline, baseline_file, keep_baseline, ratio_noise, read_baseline
from harness.judge.judge import DeviceJudge
from harness.model.cause import Cause
from harness.model.device_kind import kind_named
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.verdict import Verdict


def with_speedup(
    judge: DeviceJudge, submission: Submission, options: Options, run: Run, progress: Progress
) -> Run:
    """Add the reference's time and the speed-up to a run that was timed, if its task has such a baseline."""
    source = submission.task.baselines.get(options.baseline)
    if not (source and run.score_us):
        return run
    if run.cast_inputs:
        submission = dataclasses.replace(submission, task=submission.task.with_cast_inputs())
    file = baseline_file(submission.task, run.fingerprint, judge.device, options)
    # Another judge may be timing this very reference, and then its time will do.
    with baseline_lock(file, progress):
        baseline = read_baseline(file)
        if baseline is None or _has_drifted(baseline, run):
            # No entry can have this name, so none shares its build cache.
            reference = dataclasses.replace(
                submission, name="\0baseline", author="", source=source, folder=""
            )
            baseline, is_lasting = _measure(judge, reference, options, progress)
            if is_lasting:
                keep_baseline(file, baseline)
    run = dataclasses.replace(run, baseline=options.baseline)
    if baseline.disturbed and not run.disturbed:  # so that the whole run is tried again
        run = dataclasses.replace(run, disturbed=f"while the reference was timed: {baseline.disturbed}")
    if baseline.time_us is None:
        lacking = f"no speed-up, since the reference ({options.baseline}) has no time: {baseline.problem}"
        return dataclasses.replace(run, diagnoses=(*run.diagnoses, lacking))
    assert run.score_us is not None
    speedup = float(f"{baseline.time_us / run.score_us:.6g}")
    return dataclasses.replace(
        run,
        reference_us=baseline.time_us,
        reference_times_us=(*baseline.times_us,),
        reference_peak_memory_bytes=baseline.peak_memory_bytes,
        speedup=speedup,
        speedup_noise=round(max(baseline.noise, _noise(run)), 4),
        original_speedup=speedup if run.original_verdict is Verdict.PASSED else None,
    )


def _noise(run: Run) -> float:
    """The share by which a ratio of this run's score and another's may be off by chance."""
    is_asynchronous = kind_named(run.device_kind).is_asynchronous
    on_host = not is_asynchronous or any(it.host_counted for it in run.benchmarks)
    widths = [(it.high_us - it.low_us) / it.time_us for it in run.benchmarks]
    return ratio_noise(widths, on_host)


def _has_drifted(baseline: Baseline, run: Run) -> bool:
    """Whether the device has become faster or slower since, as by another power limit."""
    faster, slower = sorted([baseline.control_us, min(run.control_us)])
    return not run.disturbed and slower > faster * (1 + kind_named(run.device_kind).control_tolerance)


def _measure(
    judge: DeviceJudge, reference: Submission, options: Options, progress: Progress
) -> tuple[Baseline, bool]:
    """Time a reference, and say whether another try would give the same."""
    # With the task's own limits, or an entry's short ones would be kept as the reference's failure.
    options = dataclasses.replace(
        options,
        mode="benchmark",
        original=False,
        seed=None,
        run_limit_s=None,
        build_limit_s=None,
        is_baseline=True,
        import_has_failed=False,
    )
    run, _ = judge.judge(reference, options, lambda step: progress(f"timing the reference: {step}"))
    is_lasting = run.verdict in (Verdict.PASSED, Verdict.WRONG, Verdict.UNFAIR) and not run.disturbed
    measured = Baseline(
        time_us=run.score_us,
        problem=f"{run.verdict} {run.reason}".partition("\n")[0],
        control_us=min(run.control_us, default=0),
        times_us=[benchmark.time_us for benchmark in run.benchmarks],
        noise=_noise(run),
        peak_memory_bytes=run.peak_memory_bytes,
        disturbed=run.reason if run.cause == Cause.MACHINE else run.disturbed,
    )
    return measured, is_lasting
