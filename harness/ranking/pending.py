"""Which versions have yet to be judged, and which keep the time that they were first submitted at."""

from collections.abc import Iterator, Sequence

from harness.model.job import Options
from harness.model.verdict import Verdict
from harness.ranking.counting import Counting, Exclusion, by_submission, is_current
from harness.store.summary import FELL_BACK, Summary, mode_label


def settled(runs: Sequence[Summary], counting: Counting, options: Options) -> list[Summary]:
    """Those of an entry's runs on one device whose verdicts need no further run, in order of submission."""
    modes = [mode_label(mode, options.original) for mode in (options.mode, "leaderboard")]

    def is_final(run: Summary) -> bool:
        refused_emulation = run.verdict == Verdict.UNSUPPORTED and run.emulation_allowed != options.emulate
        rule_lifted = FELL_BACK in run.marks and not options.min_own_share
        return run.mode in modes and counting.is_settled(run) and not (refused_emulation or rule_lifted)

    return [*filter(is_final, by_submission(runs))]


def on_time_versions(runs: Sequence[Summary], counting: Counting) -> Iterator[Summary]:
    """The last on-time run of each version that could be an entry's row, from the newest back.

    Where the latest version counts, it ends with the one that stood at the deadline: the newest that passed
    and was not taken off since.
    """
    on_time = [run for run in by_submission(runs) if run.submitted_us <= counting.deadline_us(run.author)]
    exclusions = counting.exclusions(runs)
    banned = {run.sha256 for run in runs if exclusions.get(run.id) is Exclusion.BANNED}
    judged_anew = {run.sha256 for run in settled(runs, counting, Options())}
    passed = set()
    for run in on_time:
        # Once a version has been judged under the task as it is now, only that verdict speaks for it.
        speaks_for_it = run.sha256 not in judged_anew or is_current(run, counting.task_version)
        if run.rankable and speaks_for_it:
            passed.add(run.sha256)
    last = {run.sha256: run for run in on_time}
    for run in reversed(on_time):
        if last[run.sha256] is not run:
            continue
        yield run
        stood = run.sha256 in passed - banned and not counting.is_withdrawn(run)
        if stood and not counting.rules.best_version:
            return
