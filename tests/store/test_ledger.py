import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.run import Attachments
from harness.ranking.rank import rank
from harness.store.store import Store
from harness.views.export import boards_csv
from tests.support import ROOT, TERMS, record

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


@given(st.lists(st.sampled_from([*CHANGES, "add", "add", "spoil index"]), max_size=6))
def test_whatever_happens_to_the_files_the_index_says_what_the_records_do(tmp_path_factory, steps):
    store = Store(tmp_path_factory.mktemp("store"))
    store.create()
    for step in steps:
        if step == "add":
            store.add(record("added"), NOTHING)
        elif step == "spoil index":
            kept = store.results / ".index.npz"
            kept.write_bytes(kept.read_bytes()[:-200] if kept.exists() else b"")
        else:
            store.runs_file.write_bytes(CHANGES[step](store.runs_file.read_bytes()))
        views = [
            reader.read() for reader in (Store(store.folder), store, Store(store.folder, read_only=True))
        ]
        assert (
            len({(boards_csv(rank(view.index, TERMS)), *view.index.ids(), *view.problems) for view in views})
            == 1
        )


def test_an_unchanged_store_is_not_read_again(tmp_path, monkeypatch):
    (store := Store(tmp_path)).create()
    store.add(record(), NOTHING)
    monkeypatch.setattr("harness.files.parse_line", None)
    assert len(rank(Store(tmp_path).read().index, TERMS)[0].rows) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"submitted_at": "soon"},
        {"score_us": 1e999},
        {"emulation_versions": {"a": []}},
        {"id": "x" * 99},
        {"method": []},
    ],
)
def test_a_corrupt_record_is_skipped(tmp_path, change):
    (store := Store(tmp_path)).create()
    store.runs_file.write_bytes(
        b"\xff\x00\n" + json.dumps(record().to_json() | change).encode() + b"\n" + line(record())
    )
    records = store.read()
    assert (len(records.index), len(records.problems)) == (1, 2)


FILLER = """
import itertools, json, sys
from pathlib import Path
from harness.errors import MachineError
from harness.cli.main import main
from harness.model.run import Attachments, Run
from harness.store.store import Store
(store := Store(Path(sys.argv[1]))).create()
template = json.loads(Path("results/runs.jsonl").read_text().splitlines()[0])
try:
    for count in itertools.count():
        store.add(Run.from_json(template | {"id": str(count), "author": str(count)}), Attachments("", "", []))
        main(["leaderboard", "--json", "--out", sys.argv[1]]) if count == 1 else None
except MachineError as error:
    print(error, file=sys.stderr)
try:
    (store.folder / "filler").write_bytes(bytes(1 << 20))
except OSError:
    records = Store(store.folder).read()
assert (len(records.index), records.problems) == (count, []) and count > 2
sys.exit(main(["leaderboard", "--out", sys.argv[1]]))
"""


def test_a_full_disk_loses_nothing_and_the_board_can_still_be_shown(tmp_path):
    small_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=96k x "$0" && exec "$@"',
        tmp_path,
    ]
    if subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespaces")
    done = subprocess.run(
        [*small_disk, sys.executable, "-c", FILLER, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and "No space left on device. Earlier records are whole" in done.stderr, (
        done.stderr
    )
    assert "2/baseline" in done.stdout and "leaderboard.csv could not be written" in done.stderr
