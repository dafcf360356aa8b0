"""Which runs count."""

from harness.model.emulation import VERSIONS
from harness.model.run import METHOD, Run
from harness.model.terms import TermsByTask
from harness.model.verdict import Verdict
from harness.store.summary import Traits


def is_current(run: Run | Traits, terms: TermsByTask) -> bool:
    return (
        run.task in terms
        and run.fingerprint == terms[run.task].fingerprints.get(run.device_kind)
        and run.method == METHOD
        and dict(run.emulation_versions).items() <= VERSIONS.items()
    )


def is_rankable(run: Run | Traits) -> bool:
    in_earnest = run.mode == "leaderboard" and not run.replay and not run.custom_shape
    return in_earnest and run.verdict is Verdict.PASSED and run.scored


def is_faulty(run: Run | Traits) -> bool:
    """Whether it takes its version off the board. No entry need be right at a shape of someone's own."""
    return run.verdict in (Verdict.WRONG, Verdict.UNFAIR) and not run.custom_shape
