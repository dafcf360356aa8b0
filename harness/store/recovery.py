"""Noticing that records have been lost, and writing them again from any copies in the queue."""

import json
from contextlib import closing

from harness.common import clock
from harness.common.errors import MachineError
from harness.common.text import plural
from harness.store.queue import Queue
from harness.store.records import parse_run
from harness.store.shared_runs import keep_private
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal


def restore_records(store: Store, queue: Queue) -> str:
    """Add a server's runs and disqualifications that the records have lost. Returns a note, if any were."""
    return " ".join(filter(None, [_restore_runs(store, queue), _restore_withdrawals(store, queue)]))


def _restore_withdrawals(store: Store, queue: Queue) -> str:
    disqualified = {job.version for job in queue.where("disqualified != ''")}
    lost = disqualified - {withdrawal.version for withdrawal in store.withdrawals()}
    if not lost:
        return ""
    store.withdraw(Withdrawal(*version, True, clock.now()) for version in sorted(lost))
    return f"withdrawals.jsonl had lost {plural(len(lost), 'disqualification')}, now restored from the queue."


def _restore_runs(store: Store, queue: Queue) -> str:
    if not _missing(store, [*queue.recorded_ids(only_ends=True)]):
        return ""
    store.create()
    keep_private(store)
    with store.lock:
        lines = [*filter(None, map(queue.record, _missing(store, [*queue.recorded_ids()])))]
        for sha256 in {parse_run(line).sha256 for line in lines}:
            store.keep_source(sha256, queue.source(sha256) or "")
        if lines:
            store.index.append(b"\n".join(lines))
    return (
        f"{store.runs_file} had lost {plural(len(lines), 'run')} of the server's, which were restored "
        "from the queue. Local commands' runs have no copy there; restore those from a backup with `merge`."
    )


def require_records(store: Store) -> str:
    """Restore lost records, or refuse to show an empty board in their place. Returns a note, if any."""
    restored = ""
    if store.is_served and store.can_be_written:
        with closing(store.open_queue()) as queue:
            restored = restore_records(store, queue)
    if store.was_used and not store.exists:
        raise MachineError(
            f"{store.runs_file} is missing, though runs were recorded there. "
            "Restore it from a backup, or make an empty one to start afresh"
        )
    return restored


def _missing(store: Store, run_ids: list[str]) -> list[str]:
    if not run_ids:
        return []
    sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM runs) ORDER BY key"
    return [run_id for (run_id,) in store.index.query(sql, json.dumps(run_ids))]
