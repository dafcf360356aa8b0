import dataclasses
import os

import pytest

from harness.common.errors import UsageError
from harness.submission.find import find_entries
from harness.submission.read import read_submission


def write(path, text="x = 1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("path", "named", "flag", "task", "task_from", "author"),
    [
        ("submissions/nvfp4_gemm/a.py", "nvfp4_gemv", "nvfp4_dual_gemm", "nvfp4_dual_gemm", "--task", ""),
        ("submissions/nvfp4_gemm/a.py", "nvfp4_gemv", None, "nvfp4_gemm", "folder", ""),
        ("submissions/nvfp4_gemm/team/old/a.py", None, None, "nvfp4_gemm", "folder", "team"),
        ("submissions/team/a.py", "nvfp4_gemm", None, "nvfp4_gemm", "POPCORN", "team"),
        ("elsewhere/nvfp4_gemm/a.py", None, None, "nvfp4_gemm", "folder", ""),
        ("real/nvfp4_gemm/ada/a.py", None, None, "nvfp4_gemm", "folder", "ada"),
        ("a.py", "modal_nvfp4_dual_gemm", None, "nvfp4_dual_gemm", "POPCORN", ""),
        ("a.py", "histogram", "nvfp4_gemm", "nvfp4_gemm", "--task", ""),
        ("nvfp4_gemm/a.py", "histogram", None, "nvfp4_gemm", "folder", ""),
        ("a.py", None, None, "nvfp4_gemv", "default", ""),
    ],
)
def test_task_and_author(tmp_path, competition, path, named, flag, task, task_from, author):
    file = write(tmp_path / path, f"#!POPCORN leaderboard {named}\n" if named else "x = 1\n")
    submission = read_submission(file, dataclasses.replace(competition, root=tmp_path), flag)
    assert (submission.task.name, submission.author, submission.path) == (task, author, path)
    assert task_from in submission.task_from


def test_a_name_is_made_printable_and_an_outside_path_is_not_recorded(tmp_path, competition):
    submission = read_submission(write(tmp_path / os.fsdecode(b"a\x1b[2J\xff.txt")), competition)
    assert (submission.name, submission.path) == (r"a\x1b[2J\udcff", r"a\x1b[2J\udcff.txt")


@pytest.mark.parametrize(
    ("target", "task", "expected"),
    [
        ("{root}/one/fast.py", None, ["one/fast.py"]),
        ("{root}/one", None, ["one/fast.py", "one/x [1].txt"]),
        ("{root}/one/x [1].txt", None, ["one/x [1].txt"]),
        ("{root}/*/f*.py", None, ["one/fast.py", "two/fast.py"]),
        ("fast", None, ["one/fast.py", "two/fast.py"]),
        ("fast.py", "two", ["two/fast.py"]),
        ("two/fast", None, ["two/fast.py"]),
        ("x [1]", None, ["one/x [1].txt"]),
    ],
)
def test_finding_entries(tmp_path, target, task, expected):
    for name in (
        "one/fast.py",
        "one/x [1].txt",
        "one/README.md",
        "one/.fast.py.swp",
        "one/__pycache__/f",
        "two/fast.py",
    ):
        write(tmp_path / name)
    assert find_entries([target.format(root=tmp_path)], [tmp_path], task) == [
        tmp_path / name for name in expected
    ]


def test_a_misspelt_name_gets_a_suggestion(tmp_path):
    write(tmp_path / "baseline.py")
    with pytest.raises(UsageError, match="did you mean baseline"):
        find_entries(["basline"], [tmp_path], None)
