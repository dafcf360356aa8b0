"""Judging again, after the deadline, what was submitted before it."""

import dataclasses

from harness import clock
from harness.model.submission import Submission
from harness.model.terms import Terms
from harness.store.index import Index


def backdated(submission: Submission, terms: Terms, index: Index) -> Submission:
    """The version that stood at the deadline keeps its time: its run may be disturbed or stale."""
    if not (terms.deadline and terms.is_late(submission.submitted_at) and submission.row in index.entries):
        return submission
    runs = index.table[index.table["entry"] == index.entries.index(submission.row)]
    on_time = runs[runs["submitted_us"] <= clock.to_us(terms.deadline)]
    if (
        len(on_time)
        and (last := on_time[on_time["submitted_us"].argmax()])["sha256"].decode() == submission.sha256
    ):
        return dataclasses.replace(submission, submitted_at=clock.from_us(int(last["submitted_us"])))
    return submission
