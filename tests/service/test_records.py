"""What the service makes of its records as tasks, clocks and files change."""

import dataclasses
import json
import shutil
import signal
import subprocess
from unittest.mock import MagicMock

import pytest

from harness.common import clock
from harness.executors.build_host import LocalBuildHost
from harness.executors.cluster import ray_cluster
from harness.executors.devices import open_executor
from harness.model.job import Devices, Options
from harness.model.run import Attachments
from harness.model.task_version import TaskVersion
from harness.model.verdict import FLOOR_RULE, Verdict
from harness.store.merge import merge
from harness.store.store import Store
from harness.store.withdrawal import Withdrawal, in_force
from harness.submission.read import submission_from_text
from tests.problems import write_problem
from tests.support import RIGHT, ROOT, in_folder, installed, json_lines, rank, record, shipped_store, store_of

TASK = """
import torch
def make(n, seed, device):
    return torch.randn(n, generator=torch.Generator(device).manual_seed(seed), device=device)
def work(n):
    return n, 4 * n
"""
FILE = "generator: make\nreference: double\nwork: work\ntolerance: {}\nbenchmarks: [{n: 4096}]\n"
DOUBLES = "custom_kernel = lambda x: x + x\n"


@pytest.fixture
def contest(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "reference.py").write_text("def double(x): return 2 * x\n")
    (tmp_path / "tasks" / "t.yml").write_text(f"{FILE}tests: [{{n: 8}}]\n")
    return tmp_path


def judge(home, name, source):
    (home / "submissions").mkdir(exist_ok=True)
    (home / "submissions" / f"{name}.py").write_text(source)
    [run] = json_lines(in_folder(home, "run", name, "--device=cpu", "--json"))
    return run


def board(home):
    return {row["submission"]: row["sha256"] for row in json_lines(in_folder(home, "leaderboard", "--json"))}


@pytest.mark.slow
def test_correcting_the_work_lifts_a_ban_for_beating_the_floor(contest):
    (contest / "task.py").write_text(TASK.replace("4 * n", "4e9 * n"))
    assert judge(contest, "mine", DOUBLES)["verdict"] == "unfair"
    (contest / "task.py").write_text(TASK)
    [run] = json_lines(in_folder(contest, "run", "--device=cpu", "--json"))
    assert (run["verdict"], run["rank"]) == ("passed", 1)


@pytest.mark.parametrize(
    ("reason", "then", "ranked"),
    [
        (FLOOR_RULE, "old", True),
        (FLOOR_RULE, "new", False),
        (FLOOR_RULE, None, True),
        ("it changed", "old", False),
    ],
)
def test_only_a_ban_under_another_floor_is_lifted(reason, then, ranked):
    unfair = record(verdict=Verdict.UNFAIR, reason=reason, check=0, work_fingerprint=then)
    terms = {"task": TaskVersion({"cuda": "now"}, None, "new")}
    assert any(board.rows for board in rank([unfair, record(work_fingerprint="new")], terms)) is ranked
    if then is None:  # as the first release recorded it: it stands until the version passes again
        assert not rank([record(), unfair], terms)


@pytest.mark.parametrize(
    ("second", "late"), [({}, [True, False, True]), ({"verdict": Verdict.BUILD_ERROR}, [False, False, True])]
)
def test_the_version_that_stood_at_the_deadline_keeps_its_time(service, second, late):
    versions = [submission_from_text(text, service.competition, None, "mine", "") for text in "abc"]
    task = versions[0].task.name
    terms = dataclasses.replace(
        service.competition.task_versions[task], deadline=clock.read("2026-02-01T00:00:00Z")
    )
    service.competition = dataclasses.replace(service.competition, task_versions={task: terms})
    service.store.create()
    for version, fields in zip(versions, ({}, second), strict=False):
        run = record(
            "mine", version=version.sha256, task=task, fingerprint=terms.fingerprints["cuda"], **fields
        )
        service.store.add(run, Attachments("", "", []))
    after = [dataclasses.replace(version, submitted_at="2026-03-01T00:00:00+00:00") for version in versions]
    assert [terms.is_late(service._dated(s).submitted_at) for s in after] == late


@pytest.mark.slow
def test_after_a_shape_is_added_rerank_judges_the_stored_on_time_versions(contest):
    kept = {name: judge(contest, name, DOUBLES)["sha256"] for name in ("edited", "deleted", "weakened")}
    assert judge(contest, "weakened", "custom_kernel = lambda x: x * (2 + len(x) % 2)")["rank"]
    file = contest / "tasks" / "t.yml"
    file.write_text(f"{file.read_text()}deadline: '{clock.now()}'\n")
    assert judge(contest, "edited", f"{DOUBLES}# too late\n")["late"]
    (contest / "submissions" / "deleted.py").unlink()
    file.write_text(file.read_text().replace("{n: 8}", "{n: 8}, {n: 9}"))
    assert board(contest) == {}
    runs = json_lines(in_folder(contest, "rerank", "--device=cpu", "--rounds=1", "--json"))
    assert board(contest) == kept and not any(run["late"] for run in runs)
    assert [run["submission"] for run in runs if run["verdict"] == "wrong"] == ["weakened"]


def test_with_the_clock_set_back_the_order_of_recording_decides():
    first, second = record(version="v1"), record(version="v2", submitted_at="2020-01-01T00:00:00+00:00")
    again = record(version="v1", submitted_at=first.submitted_at)  # as `rerank` times a stored version
    assert [row.sha256 for row in rank([first, second, again])[0].rows] == ["v2"]
    assert not in_force([Withdrawal(*first.version, True, "2026"), Withdrawal(*first.version, False, "2020")])


def test_an_older_version_or_withdrawal_does_not_win_by_being_merged():
    old, new = record(version="v1"), record(version="v2")
    ours, theirs = store_of([new]), store_of([old, new])
    theirs.withdraw([Withdrawal(*new.version, True, "1")])
    ours.withdraw([Withdrawal(*new.version, False, "2")])
    assert (merge(ours, theirs).added, merge(theirs, ours).conflicts) == (1, [])
    for store in (ours, theirs):
        [board] = rank(store.index.runs(), withdrawn=in_force(store.withdrawals()))
        assert [row.sha256 for row in board.rows] == ["v2"]


def test_judging_a_file_again_mends_its_stored_source(service):
    submission = submission_from_text(RIGHT, service.competition, None, "mine", "")
    for _ in range(2):
        [recorded] = service.judge([submission], Options("test"))
        assert service.store.source(recorded.run.sha256) == RIGHT
        [file] = (service.store.results / "sources").iterdir()
        file.write_text("damaged")


def test_watch_goes_on_after_a_save_for_a_problem_that_is_refused(tmp_path):
    write_problem(tmp_path / "good")
    write_problem(tmp_path / "native", lang="cu")
    problems = [{"name": name, "directory": name} for name in ("good", "native")]
    (tmp_path / "cup.yaml").write_text(json.dumps({"problems": problems}))
    (entry := tmp_path / "mine.py").write_text("#!POPCORN leaderboard good\n")
    flags = ["--competition=cup.yaml", "--device=cpu", "--mode=test", "--json"]
    command, options = installed(tmp_path, "watch", entry, *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["verdict"] == "build-error"
            entry.write_text(f"#!POPCORN leaderboard native\n{RIGHT}")
            assert any("Left out mine.py" in line and "`cu` problems" in line for line in watcher.stderr)
            entry.write_text(f"#!POPCORN leaderboard good\n{RIGHT}")
            assert json.loads(watcher.stdout.readline())["verdict"] == "passed"
        finally:
            watcher.send_signal(signal.SIGINT)


@pytest.mark.parametrize("devices", [Devices("cpu"), Devices("cuda:all"), Devices("cpu", ray="head:1")])
def test_every_executor_hides_the_same_paths(competition, monkeypatch, devices):
    class Started(Exception):
        pass

    def start(*arguments):
        raise Started(arguments)

    ray, said = MagicMock(), []
    ray.exceptions.RayError = ConnectionError
    ray.nodes.return_value = [
        {"Alive": True, "Resources": {"CPU": 1}, "NodeManagerHostname": "", "NodeID": ""}
    ]
    ray.available_resources.return_value = {}
    ray.remote().options().remote().make.remote = lambda number, kind, arguments, *_: start(*arguments)
    monkeypatch.setattr("harness.executors.cluster._connect", lambda address: ray)
    monkeypatch.setattr("harness.executors.devices.JudgeProcess", start)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with (
        pytest.raises(Started) as started,
        open_executor(competition, devices, [ROOT / "results"], said.append),
    ):
        pass
    assert [ROOT / "results"] in started.value.args[0]
    assert any("Other jobs hold every CPU" in str(event) for event in said) == bool(devices.ray)


def test_a_nodes_builds_hide_the_same_paths_and_leave_cores_for_all_its_gpus(competition, monkeypatch):
    ray = MagicMock()
    ray.nodes.return_value = [
        {"Alive": True, "Resources": {"GPU": 8}, "NodeManagerHostname": "", "NodeID": "node"}
    ]
    ray.available_resources.return_value = {"GPU": 1}
    ray.get.return_value = [4, True]
    monkeypatch.setattr("harness.executors.cluster._connect", lambda address: ray)
    hidden = [ROOT / "results"]
    with ray_cluster("head:1", Devices("cuda"), competition, hidden, print) as (_, open_host):
        assert open_host("node", 1).at_once == 4
    _, kind, arguments, *_ = ray.remote().options().remote().make.remote.call_args.args
    assert (kind, arguments) == (LocalBuildHost, (competition, hidden, None, 8))


def test_a_task_that_was_deleted_has_no_board_and_gets_it_back(tmp_path):
    for name in ("task.py", "reference.py", "tasks"):
        (shutil.copytree if "." not in name else shutil.copy)(ROOT / name, tmp_path / name)
    shipped_store(tmp_path)
    file = tmp_path / "tasks" / "nvfp4_gemm.yml"
    file.rename(tmp_path / "aside")
    assert "nvfp4_gemm on" not in in_folder(tmp_path, "leaderboard").stdout
    (tmp_path / "aside").rename(file)
    assert "nvfp4_gemm on" in in_folder(tmp_path, "leaderboard").stdout
    assert not Store(tmp_path).problems()


@pytest.mark.parametrize(
    ("full", "phrase"), [("cache", "the build cache, {}/cache"), ("out", "{}/out/results/")]
)
def test_a_full_disk_is_named(tmp_path, full, phrase):
    (tmp_path / full).mkdir()
    (tmp_path / "mine.py").write_text(RIGHT)
    mount = (
        f'mount -t tmpfs -o size=8k x {full} && {{ cat /dev/zero > {full}/filler 2>/dev/null; exec "$@"; }}'
    )
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    command, options = installed(
        tmp_path, "run", "mine.py", "--device=cpu", "--mode=test", "--out", tmp_path / "out"
    )
    if subprocess.run([*small_disk, "true"], capture_output=True, **options).returncode:
        pytest.skip("no mount namespaces")
    options["env"]["KERNELRANK_CACHE"] = str(tmp_path / "cache")
    done = subprocess.run([*small_disk, *command], capture_output=True, **options)
    assert done.returncode == 3 and phrase.format(tmp_path) in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
