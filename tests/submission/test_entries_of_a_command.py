"""The rows that the files of one command get, and the files that it leaves out."""

import dataclasses
from argparse import Namespace
from pathlib import Path

import pytest

from harness.cli.lookup import named_submissions, read_entries
from harness.common.errors import UsageError
from harness.formats.competition import choose
from harness.model.competition import Refused
from harness.submission.find import find_entries
from harness.submission.read import read_submission, submission_from_text
from harness.submission.source import NotText, read_text
from tests.problems import write_problem
from tests.support import RIGHT, ROOT, in_folder, json_lines

MISTYPED = f"#!POPCORN leaderboard nvfp4_dual_gem\n{RIGHT}"


class Folder:
    """Stands in for a command's workspace, in the current folder."""

    remote = None

    def __init__(self, competition):
        self.home = Path.cwd()
        self.competition = dataclasses.replace(competition, root=self.home)
        self.notes = []

    def find(self, targets, task):
        return find_entries(targets, [self.home / "submissions"], task, self.competition.names)

    def note(self, text, once=True):
        self.notes.append(text)

    def write(self, *paths, text=RIGHT):
        for path in map(Path, paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def names(self, *targets, author=None):
        return [submission.name for submission in named_submissions(self, command(*targets, author=author))]


def command(*targets, author=None):
    return Namespace(entries=[*targets], task=None, author=author)


@pytest.fixture
def folder(tmp_path, monkeypatch, competition):
    monkeypatch.chdir(tmp_path)
    return Folder(competition)


@pytest.mark.parametrize(
    "names",
    [
        {"alice/submission.py": "alice", "bob/submission.py": "bob", "submission.py": "submission"},
        {"alice/submission.txt": "alice", "bob/submission.txt": "bob"},
        {"nvfp4_gemm/ada/fast/submission.py": "fast", "nvfp4_gemm/ada/slow/submission.py": "slow"},
        {"nvfp4_gemm/ada/submission.py": "submission", "nvfp4_gemm/bo/submission.py": "submission"},
        {"nvfp4_gemm/fast.py": "fast", "nvfp4_gemv/fast.py": "fast"},
    ],
)
def test_an_entry_has_one_name_alone_and_among_others(folder, names):
    folder.write(*names)
    assert folder.names(*names) == [*names.values()]
    for path, name in names.items():
        assert folder.names(path) == [name]


@pytest.mark.parametrize(
    "names",
    [
        {"a/fast.py": "a/fast", "b/fast.py": "b/fast", "b/slow.py": "slow"},
        {"fast.py": "fast", "old/fast.py": "old/fast"},
        {"a/src/fast.py": "a/src/fast", "b/src/fast.py": "b/src/fast"},
        {"fast.py": "fast", "fast.txt": "fast.txt"},
        {"alice.py": "alice", "alice/submission.py": "alice/submission"},
        {"a/src/submission.py": "a/src/submission", "b/src/submission.py": "b/src/submission"},
    ],
)
def test_files_that_would_share_a_row_are_named_by_their_paths(folder, names):
    folder.write(*names)
    assert folder.names(*names) == [*names.values()]
    assert folder.names(*reversed(names)) == [*reversed(names.values())]
    for path, name in names.items():  # as `watch` reads a save
        [saved] = read_entries(folder, [Path(path)], command(*names))
        assert saved.name == name


def test_one_author_for_all_does_not_join_rows_and_a_file_named_twice_has_one(folder):
    paths = ["nvfp4_gemm/ada/fast.py", "nvfp4_gemm/bo/fast.py"]
    folder.write(*paths)
    assert folder.names(*paths, author="me") == ["ada/fast", "bo/fast"]
    assert folder.names(paths[0], f"./{paths[0]}") == ["fast"]


def test_a_mistyped_leaderboard_is_refused_with_the_nearest_name(folder):
    folder.write("a.py", "b.py", text=MISTYPED)
    with pytest.raises(Refused, match=r"nvfp4_dual_gem` names no task; did you mean nvfp4_dual_gemm\?"):
        folder.names("a.py")
    with pytest.raises(UsageError, match="none of these entries"):
        folder.names("a.py", "b.py")
    folder.write("c.py", text=f"#!POPCORN leaderboard histogram\n{RIGHT}")
    with pytest.raises(Refused, match="the tasks are nvfp4_dual_gemm, "):
        folder.names("c.py")


@pytest.mark.parametrize("targets", [[], ["submissions"]])
def test_a_mistyped_leaderboard_stops_no_other_entry(folder, targets):
    folder.write("submissions/typo.py", text=MISTYPED)
    folder.write("submissions/right.py")
    assert folder.names(*targets) == ["right"]
    [note] = folder.notes
    assert note.startswith("Left out submissions/typo.py: ")


def test_our_own_tasks_entries_are_passed_over_in_silence_beside_another_problem(folder, tmp_path):
    folder.competition, _ = choose(ROOT, str(write_problem(tmp_path / "p")), None, {})
    folder.write("submissions/ours.py", text=f"#!POPCORN leaderboard nvfp4_gemm\n{RIGHT}")
    assert folder.names() == []
    assert folder.notes == []


def test_a_problems_folder_decides_the_task_as_under_gpu_modes_runner(tmp_path):
    competition, name = choose(ROOT, str(write_problem(tmp_path / "problems" / "p")), None, {})
    problem = dataclasses.replace(competition.task(name), name="problem")
    competition = dataclasses.replace(competition, tasks={"problem": problem})
    (problem.root / "submission.py").write_text(MISTYPED)
    assert read_submission(problem.root / "submission.py", competition).task is problem


def test_a_text_with_a_mistyped_leaderboard_is_not_run(competition):
    submission = submission_from_text(MISTYPED, competition, None, None, "")
    assert "did you mean nvfp4_dual_gemm?" in submission.problem
    assert not submission.source


def test_two_files_called_submission_are_two_entries(folder, tmp_path):
    folder.write("alice/submission.py", "bob/submission.py")
    folder.write("typo.py", text=MISTYPED)
    files = ["alice/submission.py", "typo.py", "bob/submission.py"]
    done = in_folder(tmp_path, "run", *files, "--mode=test", "--json")
    assert [run["submission"] for run in json_lines(done)] == ["alice", "bob"]
    assert "did you mean nvfp4_dual_gemm?" in done.stderr


@pytest.mark.parametrize("content", [b"PK\3\4\0\0 an archive", b"\x81\x8d\x8f"])
def test_a_binary_file_has_an_error_of_its_own(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(NotText):
        read_text(tmp_path / "file")
