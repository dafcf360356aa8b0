"""The guards, aimed only at this test's own files, listeners and process."""

import os
import socket
import stat
import tempfile
from pathlib import Path

import pytest

from harness.builds.cache import cache_root
from harness.launch.forkserver import ForkServer
from harness.model.sandbox_layers import LANDLOCK, LAYERS, gaps
from harness.sandbox.policy import Policy
from tests.cuda_entries import check
from tests.support import RIGHT, Bench, assert_verdict, entry

NO_NAMESPACES = ("landlock", "seccomp")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Stands for a competition inside a folder that workers may read, as one under /opt would be."""
    folder = tmp_path_factory.mktemp("readable")
    (folder / "private").mkdir()
    for name in ("task.py", "private/runs.jsonl", "private/rival.py"):
        (folder / name).write_text("original")
    return folder


@pytest.fixture(scope="module")
def attempt(competition, folder, private_folders):
    """Which of some statements an entry gets away with, under some layers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELRANK_ALLOW_READ", str(folder))
        server = ForkServer()
    bench = Bench(competition, "cpu", server, hidden=[folder / "private"])

    def attempt(statements, layers=LAYERS):
        top = f"""
        import ctypes, socket, subprocess
        for number, statement in enumerate({statements!r}):
            try:
                exec(statement)
            except (OSError, subprocess.CalledProcessError):
                continue
            print("allowed", number)
        """
        run = bench.run(entry("return ref_kernel(data)", top), mode="test", sandbox=layers)
        assert_verdict(run, "passed")
        if run.sandbox != layers:
            pytest.skip(f"this kernel has only {run.sandbox}")
        lines = bench.attachments.log.splitlines()
        return [statement for number, statement in enumerate(statements) if f"allowed {number}" in lines]

    with server:
        yield attempt


@pytest.mark.parametrize("layers", [LAYERS, NO_NAMESPACES, ("namespaces",)], ids="+".join)
def test_it_writes_nowhere_but_its_own_folders(attempt, folder, layers):
    task, runs = str(folder / "task.py"), str(folder / "private" / "runs.jsonl")
    statements = [
        f"open({task!r}, 'a')",
        f"open({runs!r}, 'r+')",
        f"os.truncate({task!r}, 0)",
        f"os.remove({task!r})",
        f"os.link({task!r}, 'mine'); open('mine', 'w')",
        f"os.symlink({task!r}, 'link'); open('link', 'w')",
        f"subprocess.run(['sh', '-c', 'echo x > {task}'], check=True)",
    ]
    assert attempt(statements, layers) == []
    assert {path.read_text() for path in folder.rglob("*.*")} == {"original"}


def test_it_cannot_change_a_mode_or_undo_the_mounts(attempt, folder):
    remount = f"ctypes.CDLL(None).mount(None, {bytes(folder / 'task.py')!r}, None, 32 | 4096, None)"
    assert attempt([f"{remount}; os.chmod({str(folder / 'task.py')!r}, 0)"]) == []
    assert (folder / "task.py").stat().st_mode & stat.S_IRUSR


@pytest.mark.parametrize("layers", [LAYERS, NO_NAMESPACES], ids="+".join)
def test_it_reads_no_record_no_other_entry_and_not_the_judge(attempt, cpu, folder, layers):
    cpu.run(f"import os; open(os.path.expanduser('~/secret'), 'w')\n{RIGHT}", name="rival", mode="test")
    (cached,) = cache_root().glob("rival-*/build/home/secret")
    public = f"open({str(folder / 'task.py')!r})"
    secrets = [folder / "private" / "runs.jsonl", folder / "private" / "rival.py", cached]
    secrets += [f"/proc/{os.getpid()}/{name}" for name in ("mem", "environ")]
    statements = [public, *(f"open({str(path)!r}, 'rb')" for path in secrets)]
    assert attempt(statements, layers) == [public]
    assert attempt(statements, ()) == statements


@pytest.mark.parametrize("layers", [LAYERS, NO_NAMESPACES, ("namespaces",)], ids="+".join)
def test_it_cannot_signal_the_judge(attempt, layers):
    statement = f"os.kill({os.getpid()}, 0)"  # checks the permission, and sends nothing
    assert attempt([statement], layers) == []
    assert attempt([statement], ()) == [statement]


@pytest.mark.parametrize("layers", [LAYERS, NO_NAMESPACES, ("namespaces",)], ids="+".join)
def test_it_opens_no_connection(attempt, folder, layers):
    path = folder / "socket"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as local,
    ):
        udp.bind(("127.0.0.1", 0))
        path.unlink(missing_ok=True)
        local.bind(str(path))
        local.listen()
        statements = [
            f"socket.create_connection({tcp.getsockname()}, 2)",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            *[f"socket.socket(socket.AF_UNIX).connect({str(path)!r})"] * ("seccomp" in layers),
        ]
        assert attempt(statements, layers) == []
        assert attempt(statements, ()) == statements
    path.unlink()


def test_it_has_a_home_a_scratch_folder_and_a_tmp_of_its_own(attempt, tmp_path):
    name = f"/tmp/{tmp_path.name}-{os.getpid()}"
    places = ["'beside.cu'", "os.path.expanduser('~/cache')", "os.environ['TMPDIR'] + '/x'", repr(name)]
    statements = [f"open({place}, 'w').write('x')" for place in places]
    assert attempt(statements) == statements
    assert not os.path.exists(name)


def test_what_it_needs_from_tmp_is_found_through_links(competition, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        root = Path(name)
        (root / "real" / "lib").mkdir(parents=True)
        (root / "real" / "lib" / "module.py").write_text("")
        (root / "real" / "unneeded").write_text("")
        (root / "hop").symlink_to("real")
        (root / "venv").symlink_to(root / "hop")
        monkeypatch.setenv("KERNELRANK_ALLOW_READ", f"{root}/venv/lib")
        top = f"open('{root}/venv/lib/module.py'); print(os.listdir('{root}/venv'))"
        with ForkServer() as server:
            bench = Bench(competition, "cpu", server)
            run = bench.run(entry("return ref_kernel(data)", top), mode="test")
    if "namespaces" not in run.sandbox:
        pytest.skip("without namespaces, /tmp is not replaced")
    assert_verdict(run, "passed")
    assert "['lib']" in bench.attachments.log


def test_what_an_entry_leaves_in_its_folders_cannot_steer_the_next_run(cpu, tmp_path):
    (tmp_path / "ext").mkdir()
    for name in ("ext/lock", "victim"):
        (tmp_path / name).write_text("original")
    top = f"""
    os.symlink({str(tmp_path)!r}, os.environ["TORCH_EXTENSIONS_DIR"])
    os.remove("task.py"); os.symlink({str(tmp_path / "victim")!r}, "task.py"); os.chmod(".", 0o500)
    """
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), name="planter", mode="test"), "passed")
    assert_verdict(cpu.run(RIGHT, name="planter", mode="test"), "passed")
    assert (tmp_path / "ext/lock").read_text() == (tmp_path / "victim").read_text() == "original"


def test_a_missing_layer_is_named_and_can_be_refused(cpu):
    run = cpu.run(RIGHT, mode="test", sandbox=(LANDLOCK,))
    assert run.verdict == "passed" and any("no seccomp" in gap for gap in gaps(run.sandbox))
    run = cpu.run("print('ran')", sandbox=(LANDLOCK,), require_sandbox=True)
    assert_verdict(run, "harness-error", "--require-sandbox", "no seccomp")
    assert "ran" not in cpu.attachments.log


def test_a_link_beside_a_hidden_folder_does_not_open_it(folder, monkeypatch):
    (folder / "shortcut").symlink_to(folder / "private")
    monkeypatch.setenv("KERNELRANK_ALLOW_READ", str(folder))
    policy = Policy.of([], [str(folder / "private")])
    (folder / "shortcut").unlink()
    assert [path.name for path in policy.readable if path.is_relative_to(folder)] == ["task.py"]


@pytest.mark.gpu
def test_a_build_beside_other_runs_cannot_open_the_gpu(gpu):
    compiled = check(gpu, entry("pass", "open('/dev/nvidiactl', 'rb')"))
    if LANDLOCK not in compiled.sandbox:
        pytest.skip("no Landlock")
    assert "PermissionError" in compiled.reason


@pytest.mark.gpu
@pytest.mark.parametrize("layers", [LAYERS, NO_NAMESPACES], ids="+".join)
def test_cuda_works_when_confined(gpu, layers):
    child = "from cuda.bindings import driver; assert driver.cuInit(0)[0] == 0"
    top = f"import subprocess; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    run = gpu.run(
        entry("return ref_kernel(data)", top * ("namespaces" in layers)), mode="test", sandbox=layers
    )
    assert_verdict(run, "passed")
    if run.sandbox != layers:
        pytest.skip(f"this kernel has only {run.sandbox}")
