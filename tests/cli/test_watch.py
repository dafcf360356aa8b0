import json
import signal
import subprocess
from datetime import timedelta

import pytest

from harness.common import clock
from harness.submission.find import entries_under
from harness.submission.saves import Saves
from tests.support import RIGHT, entry, installed


def settled(saves):
    return [file.name for _ in range(3) for file in saves.poll()]


def test_each_way_of_saving_is_seen_once(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("1")
    saves = Saves(lambda: entries_under(tmp_path))
    assert settled(saves) == []

    file.write_text("")
    assert settled(saves) == []
    file.write_text("2")
    assert settled(saves) == ["mine.py"]

    for draft in (".mine.py.swp", "mine.py___jb_tmp___", "mine.py.crdownload"):
        (tmp_path / draft).write_text("3")
        file.rename(tmp_path / "mine.py~")
        assert settled(saves) == []
        (tmp_path / draft).rename(file)
        assert settled(saves) == ["mine.py"]


def test_a_file_that_is_still_growing_waits(tmp_path):
    saves = Saves(lambda: entries_under(tmp_path))
    for length in range(1, 4):
        (tmp_path / "mine.py").write_text("x" * length)
        assert saves.poll() == []
    assert settled(saves) == ["mine.py"]


def test_it_judges_what_is_dropped_and_saved_until_ctrl_c(tmp_path):
    folder = tmp_path / "submissions" / "nvfp4_gemm" / "ada"
    command, options = installed(tmp_path, "watch", "--device=cpu", "--mode=test", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as watcher:
        try:
            next(line for line in watcher.stderr if "Watching" in line)
            folder.mkdir(parents=True)
            for source, verdict in [(entry("return data[-1]"), "wrong"), (RIGHT, "passed")]:
                (folder / ".draft").write_text(source)
                (folder / ".draft").rename(folder / "mine.py")
                run = json.loads(watcher.stdout.readline())
                assert (run["verdict"], run["task"], run["author"]) == (verdict, "nvfp4_gemm", "ada")
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == 0 and "Traceback" not in watcher.stderr.read()


@pytest.mark.slow
def test_a_file_is_read_when_it_arrives_and_not_when_its_turn_comes(tmp_path):
    (folder := tmp_path / "submissions").mkdir()
    (folder / "slow.py").write_text(f"import time; time.sleep(8)\n{RIGHT}")
    command, options = installed(tmp_path, "watch", "--device=cpu", "--mode=test", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as watcher:
        try:
            next(line for line in watcher.stderr if "importing" in line)
            (folder / "next.py").write_text(RIGHT)
            first, second = (json.loads(watcher.stdout.readline()) for _ in range(2))
        finally:
            watcher.send_signal(signal.SIGINT)
    ended = clock.read(first["ran_at"]) + timedelta(seconds=first["duration_s"])
    assert second["submission"] == "next" and clock.read(second["submitted_at"]) < ended


def test_a_save_of_a_helper_judges_its_entry(tmp_path):
    helper = tmp_path / "helper.py"
    helper.write_text("def run(data): return data[-1]\n")
    (tmp_path / "mine.py").write_text("from helper import run as custom_kernel\n")
    command, options = installed(tmp_path, "watch", "mine.py", "--device=cpu", "--mode=test", "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options) as watcher:
        try:
            first = json.loads(watcher.stdout.readline())
            helper.write_text("from reference import ref_kernel as run\n")
            second = json.loads(watcher.stdout.readline())
        finally:
            watcher.send_signal(signal.SIGINT)
    assert [(run["submission"], run["verdict"]) for run in (first, second)] == [
        ("mine", "wrong"),
        ("mine", "passed"),
    ]
