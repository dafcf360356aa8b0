"""Which versions have yet to be judged, and which keep the time that they were first submitted at."""

from collections.abc import Iterator, Sequence

from harness.model.job import Options
from harness.model.verdict import Verdict
from harness.ranking.counting import Rules, by_submission, is_current
from harness.store.summary import FELL_BACK, Summary, mode_label


def settled(runs: Sequence[Summary], rules: Rules, options: Options) -> list[Summary]:
    """Those of an entry's runs on one device whose verdicts need no further run, in order of submission."""
    modes = [mode_label(mode, options.original) for mode in (options.mode, "leaderboard")]

    def is_final(run: Summary) -> bool:
        alike = run.mode in modes and is_current(run, rules.task_version)
        refused_emulation = run.verdict == Verdict.UNSUPPORTED and run.emulation_allowed != options.emulate
        unlucky = run.verdict == Verdict.HARNESS_ERROR or (run.rankable and rules.is_disturbed(run))
        rule_lifted = FELL_BACK in run.marks and not options.min_own_share
        return alike and not (refused_emulation or unlucky or rule_lifted)

    return [*filter(is_final, by_submission(runs))]


def on_time_versions(runs: Sequence[Summary], rules: Rules) -> Iterator[Summary]:
    """The last on-time run of each version that could be an entry's row, from the newest back.

    It ends with the version that stood at the deadline: the newest that passed and was not taken off since.
    """
    on_time = [run for run in by_submission(runs) if run.submitted_us <= rules.deadline_us]
    banned, current = rules.banned(runs), {run.sha256 for run in settled(runs, rules, Options())}
    # Once a version has been judged under the task as it is now, only that verdict speaks for it.
    passed = {
        r.sha256
        for r in on_time
        if r.rankable and (r.sha256 not in current or is_current(r, rules.task_version))
    }
    last = {run.sha256: run for run in on_time}
    for run in (run for run in reversed(on_time) if last[run.sha256] is run):
        yield run
        if run.sha256 in passed - banned and not rules.is_withdrawn(run):
            return
