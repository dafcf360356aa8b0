"""Which submissions have yet to be judged."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.terms import TermsByTask
from harness.model.verdict import Verdict
from harness.ranking.counting import is_current, is_rankable
from harness.ranking.disturbance import disturbed_runs
from harness.store.index import Index
from harness.store.summary import Traits


def new_or_changed(
    index: Index, terms: TermsByTask, submissions: Sequence[Submission], device: str, options: Options
) -> list[Submission]:
    def settles(run: Traits) -> bool:
        alike = run.device == device and run.mode in (options.mode, "leaderboard") and is_current(run, terms)
        refused_emulation = run.verdict is Verdict.UNSUPPORTED and run.emulation_allowed != options.emulate
        trial = run.replay or run.custom_shape
        return alike and not (trial or refused_emulation or run.verdict is Verdict.HARNESS_ERROR)

    settled = np.flatnonzero(index.where(settles) & ~(index.where(is_rankable) & disturbed_runs(index)[0]))
    # In the order of submission, which several devices do not finish in.
    settled = settled[np.argsort(index.table["submitted_us"][settled], kind="stable")]
    by_entry = pd.Series(settled).groupby(index.table["entry"][settled]).indices
    hashes = {index.entries[at]: index.table["sha256"][settled[own]] for at, own in by_entry.items()}  # type: ignore[call-overload]
    files = Counter(submission.row for submission in submissions)
    # Going back to an older version is a change too, unless several files take turns at one row.
    return [s for s in submissions if s.sha256.encode() not in [*hashes.get(s.row, ())][-files[s.row] :]]
