"""Results in git clones, with the real git."""

import dataclasses
import hashlib
import shutil
import subprocess
from contextlib import closing

import pytest

from harness.cli.main import main
from harness.common.errors import MachineError
from harness.model.job import Devices
from harness.model.run import Attachments
from harness.model.task_version import TaskVersion
from harness.service.service import Service
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal, in_force
from tests.support import ROOT, record

SOURCE = "def custom_kernel(data):\n    return data\n"
HASH = hashlib.sha256(SOURCE.encode()).hexdigest()


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def publish(clone):
    git(clone, "add", "-A")
    git(clone, "commit", "-m", "runs")
    git(clone, "pull", "--no-rebase", "--no-edit")
    git(clone, "push")


def command(folder, *runs, notes=None):
    """What any command does to a folder's results, recording these runs. Gives the ids there after it."""
    said = [] if notes is None else notes
    service, _ = Service.open(ROOT, folder, None, None, Devices("cpu"), said.append)
    with closing(service):
        for run in runs:
            service.store.create()
            service.add(run, Attachments(SOURCE, "a log\n", []))
            service.placing(run)
        service.publish()
        assert notes is not None or not said
        return {run.id for run in service.store.index.runs()}


def a_run(name, **fields):
    return record(name, version=HASH, **fields)


@pytest.fixture(params=["false", "true"], ids=["", "autocrlf"])
def clones(tmp_path, request):
    git(tmp_path, "init", "--bare", "origin")
    git(tmp_path, "clone", "--config", f"core.autocrlf={request.param}", "origin", "a")
    (tmp_path / "a" / ".gitignore").write_text("leaderboard.csv\n")
    git(tmp_path / "a", "add", "-A")
    git(tmp_path / "a", "commit", "-m", "start")
    git(tmp_path / "a", "push", "--set-upstream", "origin", "HEAD")
    git(tmp_path, "clone", "--config", f"core.autocrlf={request.param}", "origin", "b")
    return tmp_path / "a", tmp_path / "b"


def test_two_clones_judge_one_source_and_merge_with_no_conflict_and_no_run_lost(clones):
    (a, b), runs = clones, [a_run(name) for name in "wxyz"]
    for turn in (0, 2):
        command(a, runs[turn])
        command(b, runs[turn + 1])
        publish(a)
        publish(b)
        git(a, "pull")
    assert command(a) == command(b) == {run.id for run in runs}
    assert git(a, "status", "--porcelain") == git(b, "status", "--porcelain") == ""
    git(a.parent, "clone", "--config", "core.autocrlf=true", "origin", "c")
    assert len(command(a.parent / "c")) == 4 and Store(a.parent / "c").source(HASH) == SOURCE


def test_runs_that_are_not_committed_block_no_pull_and_outlive_a_checkout_and_a_clean(clones):
    (a, b), (first, second, mine) = clones, map(a_run, "xyz")
    command(a, first)
    publish(a)
    git(b, "pull")
    command(b, mine)
    command(a, second)
    publish(a)
    git(b, "pull")
    git(b, "checkout", ".")
    git(b, "clean", "-fd")
    assert command(b) == {first.id, second.id, mine.id}
    publish(b)
    git(a, "pull")
    assert mine.id in command(a)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy of kernelrank is not a clone")
def test_judging_changes_none_of_the_results_that_kernelrank_ships(tmp_path):
    for name in git(ROOT, "ls-files", ".gitignore", "results", "leaderboard.csv").splitlines():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    git(tmp_path, "init")
    git(tmp_path, "add", "--all", "--force")
    assert len(command(tmp_path, a_run("x"))) > 1
    assert git(tmp_path, "diff", "--name-only") == ""


def test_withdrawals_and_the_terms_of_a_problem_travel_too(clones):
    (a, b), run = clones, a_run("x")
    (store := Store(a)).create()
    store.remember({run.task: TaskVersion({"cuda": "now"}, origin="pmpp")})
    command(a, run)
    store.withdraw([Withdrawal(*run.version, True, "2026-01-01")])
    command(a)
    publish(a)
    git(b, "pull")
    command(b)
    assert (
        in_force(Store(b).withdrawals()) == {run.version}
        and Store(b).known_task_versions() == store.known_task_versions()
    )
    assert git(b, "status", "--porcelain") == ""


def test_merge_reads_a_clone_that_no_command_has_used(clones, tmp_path):
    (a, b), run = clones, a_run("x")
    command(a, run)
    publish(a)
    git(b, "pull")
    assert main(["merge", str(b), "--out", str(tmp_path / "out")]) == 0
    ours = Store(tmp_path / "out")
    assert ours.attachments(run).source == SOURCE and ours.index.runs() == [run] and not Store(b).exists


def test_a_folder_of_the_last_release_opens_whole_after_autocrlf_and_is_shared(tmp_path):
    shutil.copytree(ROOT / "tests" / "release" / "a34f054" / "contest", folder := tmp_path / "contest")
    count = len((folder / "results" / "runs.jsonl").read_text().splitlines())
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    git(folder, "init")
    assert main(["leaderboard"], root=folder) == 0 and not (folder / "results" / "backups").exists()
    shutil.copytree(folder / "results" / "shared", tmp_path / "other" / "results" / "shared")
    assert len(command(tmp_path / "other")) == count
    other = Store(tmp_path / "other")
    assert all(other.source(run.sha256) for run in other.index.runs())
    assert other.withdrawals() == Store(folder).withdrawals() != []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:100], "it is cut short"),
        (lambda text: text.replace("return data", "return 1"), "a source in it has been changed"),
        (lambda text: text.replace('"format": 1', '"format": 2', 1), "its format is 2"),
        (lambda text: text.replace('"id": ', '"di": '), "`id` is missing"),
    ],
)
def test_a_damaged_parcel_is_named_and_the_others_are_read(tmp_path, damage, cause):
    (tmp_path / "a" / ".git").mkdir(parents=True)
    command(tmp_path / "a", first := a_run("x"), second := dataclasses.replace(first, id="second"))
    shutil.copytree(Store(tmp_path / "a").shared, shared := Store(tmp_path / "b").shared)
    (parcel := min(shared.iterdir())).write_text(damage(parcel.read_text()))
    assert command(tmp_path / "b", notes=(notes := [])) == {second.id}
    assert notes[0].startswith(f"skipped results/shared/{parcel.name}: {cause}")


def test_outside_git_nothing_is_written_twice(tmp_path):
    command(tmp_path, a_run("x"))
    assert not Store(tmp_path).shared.exists()


OLD_GITIGNORE = "# Written by kernelrank. The rest is made from these two folders.\n/*\n!/shared/\n!/runs/\n"


@pytest.mark.parametrize("gitignore", [None, OLD_GITIGNORE, "*.png\n", f"{OLD_GITIGNORE}*.png\n"])
def test_a_results_folder_of_the_users_own_keeps_its_files_in_git(tmp_path, gitignore):
    git(tmp_path, "init")
    (tmp_path / "results" / "sources").mkdir(parents=True)
    own = {"results/figure.csv", "results/sources/notes.txt"}
    for name in (*own, "results/plot.png"):
        (tmp_path / name).write_text("mine")
    if gitignore:
        (tmp_path / "results" / ".gitignore").write_text(gitignore)
    command(tmp_path, a_run("mine"))
    git(tmp_path, "add", "-A", "results")
    staged = git(tmp_path, "diff", "--cached", "--name-only").split()
    own.add("results/.gitignore" if gitignore and "png" in gitignore else "results/plot.png")
    assert {name for name in staged if not name.startswith(("results/shared/", "results/runs/"))} == own


def test_lost_records_with_no_other_copy_are_named(tmp_path):
    command(tmp_path, a_run("mine"))
    (tmp_path / "results" / "runs.jsonl").unlink()
    with pytest.raises(MachineError, match=r"runs\.jsonl is missing"):
        command(tmp_path)
