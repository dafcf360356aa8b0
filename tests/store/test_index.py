import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.run import Attachments
from harness.model.verdict import Verdict
from harness.ranking.boards import Boards
from harness.ranking.pooling import pool
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal
from harness.views.export import boards_csv
from tests.support import ROOT, TASK_VERSIONS, rank, record, store_of

NOTHING = Attachments("", "", [])


def line(run):
    return json.dumps(run.to_json()).encode()


CHANGES = {
    "append": lambda old: old + line(record("appended")) + b"\n",
    "no newline": lambda old: old + line(record("unended")),
    "tear": lambda old: old + line(record())[:50],
    "edit": lambda old: old.replace(b'"score_us": 10.0', b'"score_us": 20.0', 1),
    "cut": lambda old: old[len(old) // 2 :],
}


def view(store):
    return boards_csv(Boards(store, TASK_VERSIONS).all()), store.index.runs(), store.problems()


def afresh(store, folder):
    """The same records with no index."""
    shutil.copytree(store.folder, folder, ignore=shutil.ignore_patterns(".index.*"), dirs_exist_ok=True)
    return Store(folder)


@given(st.lists(st.sampled_from([*CHANGES, "add", "add", "spoil index"]), max_size=6))
def test_whatever_happens_to_the_files_the_index_says_what_the_records_do(tmp_path_factory, steps):
    store = Store(tmp_path_factory.mktemp("store"))
    store.create()
    for step in steps:
        if step == "add":
            store.add(record("added"), NOTHING)
        elif step == "spoil index":
            kept = store.results / ".index.sqlite"
            kept.write_bytes(kept.read_bytes()[:-5000] if kept.exists() else b"not a database")
        else:
            store.runs_file.write_bytes(CHANGES[step](store.runs_file.read_bytes()))
        assert view(store) == view(afresh(store, tmp_path_factory.mktemp("copy")))


RUNS = st.builds(
    record,
    st.sampled_from("abc"),
    st.sampled_from([10.0, 10.01, 12.0]),
    st.sampled_from(["v1", "v2"]),
    verdict=st.sampled_from([Verdict.PASSED] * 5 + [Verdict.WRONG]),
    control_us=st.sampled_from([(50.0,), (54.0,), (58.0,), (70.0,)]),
    device=st.sampled_from(["card", "card", "other"]),
)


@given(st.lists(st.tuples(RUNS, st.sampled_from([None, None, None, True, False])), max_size=12))
def test_rows_that_are_updated_one_by_one_are_those_of_ranking_everything(tmp_path_factory, steps):
    store = Store(tmp_path_factory.mktemp("store"))
    store.create()
    Boards(store, TASK_VERSIONS).counting(("task", "card", "cuda"))
    for run, withdrawn in steps:
        store.add(run, NOTHING)
        store.withdraw([] if withdrawn is None else [Withdrawal(*run.version, withdrawn, "")])
        Boards(store, TASK_VERSIONS).placing(run)
    assert (
        Boards(store, TASK_VERSIONS).all()
        == Boards(afresh(store, tmp_path_factory.mktemp("copy")), TASK_VERSIONS).all()
    )


def test_recording_a_run_ranks_its_own_entry_alone(monkeypatch):
    store, pooled = store_of([record(f"entry{number}") for number in range(30)]), []
    Boards(store, TASK_VERSIONS).all()
    monkeypatch.setattr("harness.ranking.boards.pool", lambda *given: pooled.append(1) or pool(*given))
    store.add(run := record("entry7", 5.0, "v2"), NOTHING)
    assert (
        Boards(store, TASK_VERSIONS).placing(run).row.rank,
        len(Boards(store, TASK_VERSIONS).all()[0].rows),
    ) == (1, 30)
    assert len(pooled) == 1


def test_an_unchanged_store_is_not_read_again(monkeypatch):
    Boards(store := store_of([record()]), TASK_VERSIONS).all()
    monkeypatch.setattr("harness.store.index.parse_run", None)
    assert len(Boards(Store(store.folder), TASK_VERSIONS).all()[0].rows) == 1


def test_a_line_that_stands_twice_is_one_run():
    first, second = record(score_us=10), record(score_us=20)
    [board] = rank([first, second, second])
    assert [(row.runs, row.score_us) for row in board.rows] == [(2, 15)]


def test_an_error_with_half_a_character_in_it_is_still_a_record():
    run = record(verdict=Verdict.CRASHED, reason="\ud800", cause="exception")
    assert store_of([run]).index.runs() == [run]


@pytest.mark.parametrize(
    "change",
    [
        {"submitted_at": "soon"},
        {"score_us": 1e999},
        {"emulation_versions": {"a": []}},
        {"id": "x" * 99},
        {"method": []},
        {"author": "\ud800"},
    ],
)
def test_a_corrupt_record_is_skipped(tmp_path, change):
    (store := Store(tmp_path)).create()
    store.runs_file.write_bytes(
        b"\xff\x00\n" + json.dumps(record().to_json() | change).encode() + b"\n" + line(record())
    )
    assert (len(store.index.runs()), len(store.problems())) == (1, 2)


FILLER = """
import contextlib, itertools, json, sys
from pathlib import Path
from harness.common.errors import MachineError
from harness.cli.main import main
from harness.model.run import Attachments
from harness.store.records import parse_run
from harness.store.store import Store
(store := Store(Path(sys.argv[1]))).create()
template = json.loads(min(Path("results/shared").iterdir()).read_text())["runs"][0]
try:
    for count in itertools.count():
        line = json.dumps(template | {"id": str(count), "author": str(count)})
        store.add(parse_run(line.encode()), Attachments("", "", []))
        main(["leaderboard", "--json", "--out", sys.argv[1]]) if count == 1 else None
except MachineError as error:
    print(error, file=sys.stderr)
store = Store(store.folder)
assert (len(store.index.runs()), store.problems()) == (count, []) and count > 2
for index in store.results.glob(".index.*"):
    index.unlink()
with contextlib.suppress(OSError):
    (store.folder / "filler").write_bytes(bytes(1 << 20))
sys.exit(main(["leaderboard", "--out", sys.argv[1]]))
"""


def test_a_full_disk_loses_nothing_and_the_board_can_still_be_shown(tmp_path):
    small_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=256k x "$0" && exec "$@"',
        tmp_path,
    ]
    if subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespaces")
    done = subprocess.run(
        [*small_disk, sys.executable, "-c", FILLER, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and "runs.jsonl: No space left on device. Earlier records" in done.stderr, (
        done.stderr
    )
    assert "2/baseline" in done.stdout and "leaderboard.csv could not be written" in done.stderr
    assert done.stderr.count("No space left") == done.stderr.count(str(tmp_path))


def test_a_file_read_in_parts_and_on_several_cores_gives_the_same_runs_and_line_numbers(monkeypatch):
    runs = [record(f"entry{number}") for number in range(30)]
    store = store_of(runs)
    lines = store.runs_file.read_text().splitlines()
    store.runs_file.write_text("\n".join([*lines[:20], "", "{cut", *lines[20:]]))
    monkeypatch.setattr("harness.store.scan._PART_BYTES", len(lines[0]) + 1)
    monkeypatch.setattr("threading.active_count", lambda: 1)
    assert store.index.runs() == runs
    assert store.problems() == ["skipped line 22 of results/runs.jsonl: it is cut short, or is not JSON"]
