"""Pythons and torches other than the one that runs the tests."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from harness.builds.extensions import has_hooks
from harness.launch.forkserver import ForkServer
from tests.builds.test_builds import numbered
from tests.builds.test_slim_headers import IS_SLIM, USUAL
from tests.cuda_entries import IMPORTS, check, needs_compiler, needs_nvcc
from tests.problems import QR, write_problem
from tests.support import RIGHT, ROOT, Bench, assert_verdict, entry, in_folder, installed

USUAL_BUILD = f"""{IMPORTS}module = load_inline('usual', {USUAL + IS_SLIM!r}, functions=['work', 'is_slim'])
print('slim:', module.is_slim())"""
needs_micromamba = pytest.mark.skipif(not shutil.which("micromamba"), reason="no micromamba")


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def borrowing_venv(folder):
    """A virtual environment that reaches this one's packages through a .pth file."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/*/site-packages")
    theirs = {Path(torch.__file__).parent.parent, sysconfig.get_path("purelib")}
    (packages / "own_torch.pth").write_text("".join(f"{path}\n" for path in theirs))
    return folder / "bin" / "python", packages


def judged_by(python, folder, source):
    """The log of an entry, which must pass."""
    (folder / "entry.py").write_text(source)
    command, options = installed(folder, "run", "entry.py", "--mode=test", "--device=cpu")
    del options["text"]
    run(python, *command[1:], **options)
    return "".join(log.read_text() for log in folder.glob("results/runs/*.log"))


@needs_compiler
@pytest.mark.slow
def test_a_borrowed_torch_keeps_its_slim_build(tmp_path):
    python, _ = borrowing_venv(tmp_path / "venv")
    source = entry("return ref_kernel(data)", USUAL_BUILD)
    assert "slim: 1" in judged_by(python, tmp_path, source)


def test_an_editable_package_is_found_and_the_rest_of_its_project_is_not(tmp_path):
    python, packages = borrowing_venv(tmp_path / "venv")
    (project := tmp_path / "project" / "tiles").mkdir(parents=True)
    (project / "__init__.py").write_text("SIZE = 64")
    (secret := project.parent / ".env").write_text("")
    (packages / "tiles.pth").write_text("import tiles_finder\n")
    (packages / "tiles_finder.py").write_text(f"""if True:
        import sys, importlib.util
        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "tiles":
                    return importlib.util.spec_from_file_location(name, {str(project / "__init__.py")!r})
        sys.meta_path.append(Finder)
    """)
    (info := packages / "tiles-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tiles\nVersion: 1\n")
    (info / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
    top = f"import tiles\nprint(tiles.SIZE)\ntry: open({str(secret)!r})\nexcept OSError: print('refused')"
    (folder := tmp_path / "work").mkdir()
    assert judged_by(python, folder, entry("return ref_kernel(data)", top)).split() == ["64", "refused"]


def test_this_torch_has_the_hooks_and_one_that_changes_them_has_not(monkeypatch):
    assert has_hooks()
    monkeypatch.setattr(cpp_extension, "_run_ninja_build", lambda build_directory, quiet: None)
    assert not has_hooks()


@needs_compiler
def test_a_torch_without_the_hooks_builds_the_plain_way_and_says_so(competition, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("""if True:
        from torch.utils import cpp_extension
        build = cpp_extension._run_ninja_build
        cpp_extension._run_ninja_build = lambda *args, **kwargs: build(*args, **kwargs)
    """)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with ForkServer() as server:
        bench = Bench(competition, "cpu", server)
        judged = bench.run(numbered(7), mode="test")
        assert_verdict(judged, "passed")
        assert "built the plain way" in judged.diagnoses[0]
        assert_verdict(check(bench, numbered(7)), "unsupported", "`check` cannot compile an extension")


def test_a_python_without_memfd_create_or_seals_judges(tmp_path, monkeypatch):
    """conda-forge builds its Pythons so."""
    python, packages = borrowing_venv(tmp_path / "venv")
    (packages / "sitecustomize.py").write_text("""if True:
        import fcntl, os
        for module in (os, fcntl):
            for name in dir(module):
                if name.startswith(("memfd", "MFD_", "F_ADD_SEALS", "F_GET_SEALS", "F_SEAL")):
                    delattr(module, name)
    """)
    source = entry("return ref_kernel(data)", "print(hasattr(os, 'memfd_create'))")
    assert judged_by(python, tmp_path, source).split() == ["False"]


def test_a_problem_that_needs_a_gpu_still_shows_its_description_and_shapes(tmp_path):
    problem = write_problem(
        tmp_path / "p", QR.replace("device=DEVICE", "device='cuda:99'"), description="QR."
    )
    done = in_folder(tmp_path, "tasks", problem, "--device=cpu")
    assert done.returncode == 0 and "QR." in done.stdout and "n=16" in done.stdout
    assert "Its tensors cannot be shown" in done.stderr


@pytest.fixture
def clone(tmp_path):
    """The project's files as they are now, with no environment and no results."""
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    for name in files:
        if (ROOT / name).is_file() and not name.startswith("results/"):
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
    return tmp_path / "clone"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@needs_micromamba
@needs_nvcc
@pytest.mark.parametrize(
    "packages", ["python=3.10 pytorch-cpu=2.9", "python pytorch-cpu"], ids=["oldest", "newest"]
)
def test_make_works_twice_running_with_conda_forges_python_and_torch(clone, tmp_path, packages):
    prefix = tmp_path / "conda"
    run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", *packages.split())
    (clone / "submissions" / "plain.py").write_text(RIGHT)
    before = set(os.listdir("/dev/shm"))
    make = ("make", f"PYTHON={prefix}/bin/python")
    for _ in range(2):
        assert "passed plain" in run(*make, "eval", "SUB=plain", "DEVICE=cpu", cwd=clone)
        assert "built cuda_dp4a" in run(*make, "check", "SUB=cuda_dp4a", cwd=clone)
    (clone / "usual.py").write_text(entry("return ref_kernel(data)", USUAL_BUILD))
    assert "passed usual" in run(*make, "eval", "SUB=usual.py", "DEVICE=cpu", cwd=clone)
    assert "slim: 1" in run(*make, "show", "ARGS=--log", cwd=clone)
    assert set(os.listdir("/dev/shm")) <= before
    assert not list(clone.glob(".venv/lib/*/site-packages/torch"))


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("names", "tests"),
    [
        (
            "cuda-bindings filelock pandas pydantic rich fastapi python-multipart uvicorn",
            "tests/server tests/formats/test_task_files.py tests/views/test_views.py tests/test_frames.py "
            "tests/test_api.py --ignore=tests/server/test_schema.py --ignore=tests/server/test_browser.py",
        ),
        ("triton", "tests/compat/test_triton_interpreter.py tests/builds/test_dsls.py"),
        ("mcp", "tests/agents"),
        ("ray", "tests/executors/test_cluster.py --slow"),
        ("nvidia-cutlass", "tests/builds/test_check.py -k cutlass"),
    ],
    ids=["the core and serve", "triton", "mcp", "ray", "cutlass"],
)
def test_the_oldest_releases_that_the_package_allows_work(tmp_path, names, tests):
    minimums = dict(re.findall(r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)', (ROOT / "pyproject.toml").read_text()))
    python, _ = borrowing_venv(tmp_path / "venv")
    oldest = [f"{name}=={minimums[name]}" for name in names.split()]
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *oldest)
    run(python, "-m", "pytest", "--quiet", "--tb=short", "--maxfail=3", *tests.split(), cwd=ROOT)
