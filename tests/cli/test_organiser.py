"""An organiser's day: a task of one's own, a deadline, a stopped batch, and results from elsewhere."""

import json
import re
import subprocess

import pytest

from harness.common.errors import UsageError
from harness.formats.competition import copy_bundled, read_competition
from harness.model.run import Attachments
from harness.store.queue import Queue
from harness.store.store import Store
from harness.store.withdrawal import in_force
from tests.support import RIGHT, ROOT, in_folder, installed, json_lines, record


@pytest.fixture
def contest(tmp_path):
    """As docs/organiser.md has it made."""
    copy_bundled(tmp_path)
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "organiser.md").read_text(), re.DOTALL)
    for name, text in zip(("task.py", "reference.py", "tasks/rms_norm.yml"), blocks, strict=False):
        with (tmp_path / name).open("a") as file:
            file.write(f"\n\n{text}")
    return tmp_path, [line.split()[1:] for line in blocks[3].splitlines()]


@pytest.mark.alone
@pytest.mark.slow
def test_the_manuals_task_is_ranked_until_its_deadline(contest):
    home, commands = contest
    for command in commands:
        done = in_folder(home, *command)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "rank 1 of 1" in done.stdout
    file = home / "tasks" / "rms_norm.yml"
    text = file.read_text()
    for deadline, rows in (("2020-03-01T18:00:00+01:00", 0), ("2999-03-01 18:00 -08:00", 1)):
        file.write_text(f"{text}deadline: {deadline}\n")
        assert len(json_lines(in_folder(home, "leaderboard", "--json"))) == rows


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "description:",
            "deadline: 2026-03-01\ndescription:",
            "deadline: .* not an instant with a zone; write it as",
        ),
        ("description:", "deadline: 2026-03-01 18:00:00\ndescription:", "deadline: .* zone"),
        ("rows: 3", "row: 3", r"tests\[0\]: `rms_norm_input` in task.py takes no `row`; it takes rows"),
        ("rows: 3, ", "", r"tests\[0\]: .* needs `rows`; add it"),
        ("tolerance", "#", "`tolerance` is missing; add `tolerance: {rtol"),
        ("benchmarks:", "tests:", "`tests` stands a second time in line 12"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(contest, old, new, message):
    file = contest[0] / "tasks" / "rms_norm.yml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UsageError, match=f"tasks/rms_norm.yml.*{message}"):
        read_competition(contest[0])


def test_a_batch_that_is_killed_goes_on_where_it_stopped(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.py").write_text(RIGHT)
    flags = ["run", ".", "--device=cpu", "--mode=test", "--json"]
    command, options = installed(tmp_path, *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as batch:
        first = json.loads(batch.stdout.readline())
        batch.kill()
    done = in_folder(tmp_path, *flags)
    runs = json_lines(done)
    assert "Going on" in done.stderr and runs[0]["id"] == first["id"]
    assert [run.submission for run in Store(tmp_path).index.runs()] == ["a", "b", "c"]
    assert all(run["submitted_at"] < first["ran_at"] for run in runs)
    assert Queue(tmp_path / "results").where("1") == []


def test_merging_adds_each_run_once_and_copies_no_secret(tmp_path):
    ours, theirs = Store(tmp_path / "ours"), Store(tmp_path / "theirs")
    both, new, linked = record("both"), record("new"), record("linked")
    for store, runs in ((ours, [both]), (theirs, [both, new, new, linked])):
        store.create()
        for run in runs:
            store.add(run, Attachments("source", "" if run is linked else run.id, []))
    theirs.log_path(linked).symlink_to(ROOT / "README.md")
    assert in_folder(theirs.folder, "withdraw", "new").returncode == 0

    said = json_lines(in_folder(ours.folder, "merge", "../theirs", "--json"))
    said += json_lines(in_folder(ours.folder, "merge", "../theirs/results", "--json"))
    assert [(line["added"], line["duplicates"]) for line in said] == [(2, 2), (0, 4)]
    assert (ours.index.runs(), in_force(ours.withdrawals())) == ([both, new, linked], {new.version})
    assert [ours.attachments(run).log for run in (new, linked)] == [new.id, ""]

    with theirs.runs_file.open("w") as file:
        for change in ({"score_us": 1.0}, {"id": "../../x"}, {"id": "later", "new_key": 1}):
            print(json.dumps(both.to_json() | change), file=file)
    done = in_folder(ours.folder, "merge", "../theirs")
    assert done.returncode == 1 and f"left out {both.id}" in done.stderr and "line 2" in done.stderr
    assert len(ours.index.runs()) == 4 and "new_key" in ours.runs_file.read_text()


def test_a_reference_that_writes_to_its_input_gives_nothing_away(contest):
    home = contest[0]
    with (home / "reference.py").open("a") as file:
        file.write("def in_place(data): return data[0].copy_(rms_norm(data))\n")
    task = home / "tasks" / "rms_norm.yml"
    task.write_text(task.read_text().replace("reference: rms_norm", "reference: in_place"))
    (home / "honest.py").write_text("from reference import rms_norm as custom_kernel")
    (home / "lazy.py").write_text("custom_kernel = lambda data: data[0]")
    done = in_folder(home, "run", "honest.py", "lazy.py", "--task=rms_norm", "--mode=test", "--json")
    assert [run["verdict"] for run in json_lines(done)] == ["passed", "wrong"]
