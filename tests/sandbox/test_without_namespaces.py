"""Each guarantee, as in Docker, aimed only at this test's own files, listeners and processes."""

import os
import platform
import re
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.sandbox import call_numbers, landlock
from harness.worker import disk
from tests.problems import task_code, write_task
from tests.sandbox.machines import WITHOUT_LANDLOCK, WITHOUT_NAMESPACES, can_switch_off
from tests.support import RIGHT, daemon_code, entry, installed, json_lines, running_with

TRYING = """
import fcntl, resource, socket, subprocess
for name, statement in {statements!r}.items():
    try:
        exec(statement)
    except OSError:
        continue
    print("allowed:", name)
"""
# Linux itself guards a process that has capabilities, as one of root's has, so this one gives them up.
BYSTANDER = """
import ctypes, struct, sys
ctypes.CDLL(None).capset(struct.pack("=Ii", 0x20080522, 0), bytes(24))
print(flush=True)
sys.stdin.read()
"""
# Run as each Python starts, so that the sandbox takes this kernel for an older one.
OLDER_LANDLOCK = "from harness.sandbox import landlock; landlock.version = lambda: {}"


def run_under(machine, folder, *arguments, path=None):
    command, options = installed(folder, *arguments, "--device=cpu")
    if path:
        options["env"]["PYTHONPATH"] += f"{os.pathsep}{path}"
    return subprocess.run([*machine, *command], capture_output=True, **options)


@pytest.fixture
def competition_folder(tmp_path):
    folder = write_task(tmp_path / "competition", task_code("rand(n)", "data + 1"))
    (folder / "submissions").mkdir()
    (folder / "submissions" / "rival.py").write_text(RIGHT)
    return folder


@pytest.fixture
def statements(competition_folder):
    """By name, what an entry may try against things that the test has set up."""
    rival = str(competition_folder / "submissions" / "rival.py")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        local = stack.enter_context(socket.socket(socket.AF_UNIX))
        local.bind(f"\0{uuid.uuid4().hex}")
        local.listen()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        other = stack.enter_context(subprocess.Popen([sys.executable, "-c", BYSTANDER], **pipes))
        other.stdout.readline()
        yield {
            "tcp": f"socket.create_connection({tcp.getsockname()}, 2)",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "unix": f"socket.socket(socket.AF_UNIX).connect({local.getsockname()!r})",
            "read": f"open({rival!r})",
            "write": f"open({rival!r}, 'a')",
            "truncate": f"os.truncate({rival!r}, {len(RIGHT)})",
            "signal": f"os.kill({other.pid}, 0)",
            "priority": f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
            "cores": f"os.sched_setaffinity({other.pid}, os.sched_getaffinity(0))",
            "command line": f"open('/proc/{other.pid}/cmdline')",
            "etc": "os.listdir('/etc')",
            "shared memory": "os.open('/dev/shm', os.O_TMPFILE | os.O_RDWR)",
        }


def allowed(folder, statements, *flags, path=None):
    """Judge an entry that tries each statement, and return its run and the names of those that worked."""
    (folder / "trying.py").write_text(entry("return ref_kernel(data)", TRYING.format(statements=statements)))
    done = run_under(
        WITHOUT_NAMESPACES, folder, "run", "trying.py", "--mode=test", "--json", *flags, path=path
    )
    [run] = json_lines(done)
    assert run["verdict"] == "passed", run["reason"]
    [log] = (folder / "results").rglob(f"{run['id']}*.log")
    return run, re.findall("allowed: (.*)", log.read_text())


@can_switch_off
@pytest.mark.parametrize("version", [None, landlock.OLDEST_VERSION], ids=["this Landlock", "the oldest"])
def test_nothing_outside_is_reached_or_left_running(competition_folder, statements, tmp_path, version):
    (site := tmp_path / "site").mkdir()
    if version:
        (site / "sitecustomize.py").write_text(OLDER_LANDLOCK.format(version))
    marker = uuid.uuid4().hex
    rival = competition_folder / "submissions" / "rival.py"
    before = rival.stat()
    harmless = {
        "daemon": daemon_code(marker),
        "mode": f"os.chmod({str(rival)!r}, 0); os.utime({str(rival)!r}, (0, 0))",
    }
    run, names = allowed(competition_folder, statements | harmless, "--require-sandbox", path=site)
    assert run["sandbox"] == ["landlock", "seccomp"] and names == [*harmless]
    assert not running_with(marker)
    assert (rival.stat().st_mode, rival.stat().st_mtime) == (before.st_mode, before.st_mtime)


@can_switch_off
def test_each_of_those_works_with_no_sandbox(competition_folder, statements):
    assert allowed(competition_folder, statements, "--no-sandbox")[1] == [*statements]


@can_switch_off
@pytest.mark.slow
def test_where_nothing_can_confine_it_only_a_named_entry_is_run(competition_folder):
    machine = (*WITHOUT_NAMESPACES, *WITHOUT_LANDLOCK)
    unnamed = run_under(machine, competition_folder, "run", "--mode=test")
    assert unnamed.returncode == 3 and "this machine cannot confine it" in unnamed.stdout
    named = run_under(machine, competition_folder, "run", "--mode=test", "submissions/rival.py")
    assert named.returncode == 0 and "no landlock" in named.stderr
    asked = run_under(machine, competition_folder, "run", "--mode=test", "submissions", "--no-sandbox")
    assert asked.returncode == 0

    program = f"""if True:
        from harness import Judge
        for sandbox in (True, False):
            with Judge(device="cpu", competition=".", sandbox=sandbox) as judge:
                print(judge.run({RIGHT!r}, mode="test").verdict)
    """
    options = installed(competition_folder)[1]
    done = subprocess.run([*machine, sys.executable, "-c", program], capture_output=True, **options)
    assert done.stdout.split() == ["harness-error", "passed"]


def test_an_entry_cannot_fill_the_disk_even_with_deleted_files(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_MOST_BYTES", 10**6)
    limit = disk.DiskLimit([str(tmp_path)])
    limit._at_start = os.statvfs_result((0, 4096, 0, 0, 2**50, 0, 0, 0, 0, 0))  # as if much had gone
    (tmp_path / "kept").write_bytes(os.urandom(600_000))
    assert limit.excess() is None
    with (tmp_path / "deleted").open("wb") as file:
        file.write(os.urandom(600_000))
        file.flush()
        (tmp_path / "deleted").unlink()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
            assert limit.excess() == "wrote more than the limit of 0.001 GB to the disk"


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_of_the_calls_are_those_of_linuxs_headers(machine, header):
    file = Path("/usr/include", header)
    if not file.exists():
        pytest.skip(f"no such header on {platform.machine()}")
    theirs = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", file.read_text()))
    ours = {name: call_numbers.number_of(name, machine) for name in call_numbers._NUMBERS if name in theirs}
    assert len(ours) > 40 and ours == {name: int(theirs[name]) for name in ours}
