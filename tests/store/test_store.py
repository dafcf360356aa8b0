import json
import subprocess
import sys

import pytest

from harness.model.run import Attachments
from harness.store.store import Store
from harness.views.export import boards_csv
from tests.support import ROOT, TASK_VERSIONS, rank, record, wait_for

ATTACHMENTS = Attachments("source", "log", [{"time_us": [1.0]}])


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.create()
    return store


def publish(store):
    with store.lock:
        return store.write_csv(boards_csv(rank(store.index.runs(), TASK_VERSIONS)))


def test_a_run_comes_back_whole_with_its_attachments(store):
    run = record("名前", reason="two\nlines\u2028", emulated=("retarget",))
    store.add(run, ATTACHMENTS)
    assert store.index.runs() == [run]
    kept = {path.read_text() for path in store.results.glob("*/*")}
    assert kept == {"source", "log", '[{"time_us": [1.0]}]'}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (json.dumps(record().to_json())[:90], "cut short"),
        ("[]", "not an object"),
        (json.dumps(record().to_json() | {"format": 99}), "a later kernelrank"),
        (json.dumps(record().to_json() | {"score_us": "fast"}), "`score_us` cannot be 'fast'"),
        (json.dumps(record().to_json() | {"benchmarks": []}), "a score without times"),
        (json.dumps({"format": 1}), "`id` is missing"),
        (json.dumps(record().to_json() | {"shapes": [{"stage": "test"}]}), "`shape` is missing"),
        (json.dumps(record().to_json() | {"shapes": None}), "`shapes` cannot be None"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_reported_and_takes_no_other_with_it(store, line, problem):
    (store.results / "runs.jsonl").write_text(line)
    store.add(run := record(), ATTACHMENTS)
    [said] = store.problems()
    assert store.index.runs() == [run] and "line 1" in said and problem in said


def test_our_own_csv_is_rewritten_without_a_backup(store):
    for name in "ab":
        store.add(record(name), ATTACHMENTS)
        assert publish(store) is None
    assert len(store.csv.read_text().splitlines()) == 3


@pytest.mark.parametrize("what", ["edited", "records lost", "foreign"])
def test_a_csv_that_holds_more_than_the_records_is_kept(store, what):
    if what != "foreign":
        store.add(record(), ATTACHMENTS)
        publish(store)
    if what == "records lost":
        (store.results / "runs.jsonl").write_text("")
    else:
        with store.csv.open("ab") as file:
            file.write(b"a note,\xff\n")
    before = store.csv.read_bytes()
    assert publish(store).read_bytes() == before != store.csv.read_bytes()


WRITER = """
import itertools, json, sys, time
from pathlib import Path
from harness.model.run import Attachments
from harness.store.records import parse_run
from harness.store.store import Store
store = Store(Path(sys.argv[1]))
for number in itertools.count():
    name = f"{sys.argv[2]}-{number}"
    line = json.dumps(json.loads(sys.argv[3]) | {"id": name})
    store.add(parse_run(line.encode()), Attachments("source", name, []))
    with store.lock:
        ids = [run.id for run in store.index.runs()]
        assert store.write_csv("\\n".join(["run_id", *ids, ""]).encode()) is None
    print(name, flush=True)
    time.sleep(0.02)
"""


def test_concurrent_writers_that_are_killed_lose_nothing_they_had_recorded(store):
    template = json.dumps(record().to_json())
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, store.folder, name, template], cwd=ROOT, stdout=subprocess.PIPE
        )
        for name in "abc"
    ]
    try:
        wait_for(lambda: {f"{name}-5" for name in "abc"} <= {run.id for run in store.index.runs()})
    finally:
        for writer in writers:
            writer.kill()
    confirmed = {name for writer in writers for name in writer.communicate()[0].decode().split()}
    runs = store.index.runs()
    assert confirmed <= set(store.csv.read_text().split()) and confirmed <= {run.id for run in runs}
    assert len({run.id for run in runs}) == len(runs)
    assert all(store.log_path(run).read_text() == run.id for run in runs)
    assert publish(store) is None
