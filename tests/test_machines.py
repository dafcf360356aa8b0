"""Machines that are not at hand, simulated by the answers that NVIDIA and Linux document."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from harness.common import machine
from harness.common.errors import MachineError
from harness.compat.targets import Target
from harness.device.requirements import require_kernels, require_sharing
from harness.device.select import cautions, select_device
from harness.worker.limits import resource_excess
from tests.support import ROOT, kernelrank

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the PATH that gives an answer, or with None leaves none there."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(answer):
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}" if answer else str(folder))
        if answer:
            (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\n")
            (folder / "nvidia-smi").chmod(0o755)

    return install


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("answer", "cuda", "phrase"),
    [
        ("570.86.15", "13.0", "needs 580 or later. Update the driver, or install torch for CUDA 12"),
        ("470.256.02", "12.6", "the NVIDIA driver is 470.256.02, and torch for CUDA 12 needs 525"),
        ("580.65.06", None, "this is a CPU build of torch"),
        ("570.86.15", "12.8", "torch cannot start CUDA"),
        (MISMATCH, "13.0", f"nvidia-smi says: {MISMATCH}"),
        (None, "13.0", "start this container with `--gpus all`"),
    ],
)
def test_a_gpu_that_torch_cannot_use_has_its_cause_and_cure(driver, tmp_path, answer, cuda, phrase):
    driver(answer)
    pci = write(tmp_path / "pci", {"0000:01:00.0/vendor": "0x10de\n", "0000:01:00.0/class": "0x030200\n"})
    assert phrase in machine.why_no_gpu(cuda, pci)


def test_a_machine_with_no_gpu_is_told_nothing(driver, tmp_path):
    driver(None)
    pci = write(tmp_path / "pci", {"0000:00:02.0/vendor": "0x8086\n", "0000:00:02.0/class": "0x030000\n"})
    assert machine.why_no_gpu("13.0", pci) == ""


@no_gpu
def test_the_cpu_is_never_taken_in_silence(driver, tmp_path):
    driver("570.86.15")
    done = kernelrank("tasks", "nvfp4_gemv", "--out", tmp_path)
    assert done.returncode == 0 and "Judging on the CPU, since this machine's GPU cannot be" in done.stderr
    assert not any("CPU" in caution for caution in cautions("cpu", select_device("cpu")))


@pytest.mark.parametrize(
    ("changed", "phrase"),
    [
        ({"COMPUTE_MODE": 3}, "exclusive-process mode.*nvidia-smi --compute-mode=DEFAULT"),
        ({"COMPUTE_MODE": 2}, "prohibited mode"),
        ({"VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED": 0}, "cannot share its memory"),
        ({"HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED": 0}, "cannot share its memory"),
    ],
)
def test_a_gpu_that_two_processes_cannot_share_is_refused(changed, phrase):
    usual = {"COMPUTE_MODE": 0}
    require_sharing("A100", lambda name: usual.get(name, 1))
    with pytest.raises(MachineError, match=phrase):
        require_sharing("A100", lambda name: (usual | changed).get(name, 1))


def test_a_gpu_that_is_older_than_torchs_kernels_is_refused():
    built_for = ["sm_75", "sm_80", "sm_100", "compute_120"]
    require_kernels("RTX 4090", Target.of((8, 9)), built_for)
    with pytest.raises(MachineError, match=r"V100 is sm_70.*older than sm_75"):
        require_kernels("V100", Target.of((7, 0)), built_for)


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": "1000000\n"}, 1e6),
        ("0::/", {"memory.max": "max\n"}, None),
        ("0::/slurm/job:1", {"slurm/memory.max": "2000000", "slurm/job:1/memory.max": "max"}, 2e6),
        ("5:cpu,cpuacct:/docker/1\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": "3000000"}, 3e6),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, groups, files, limit):
    write(tmp_path, {"proc/self/cgroup": groups})
    write(tmp_path / "sys/fs/cgroup", files)
    assert machine.container_bytes(tmp_path) == limit


def test_a_small_container_is_named_before_a_run_and_in_a_verdict(monkeypatch):
    monkeypatch.setattr(machine, "container_bytes", lambda: 2_000_000_000)
    assert "This container has 2.0 GB" in cautions("cpu", select_device("cpu"))[0]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        assert resource_excess(32, 1000).endswith("which is what this container leaves it")


# Runs setup_venv.py as on another machine. It lists the commands that would install, and runs none.
PRETENDING = """
import importlib.metadata, json, os, runpy, subprocess, sys, types
platform, version, torch, works = json.loads(sys.argv.pop())
def distribution(name):
    if not torch:
        raise importlib.metadata.PackageNotFoundError
    return types.SimpleNamespace(version=torch, locate_file=lambda _: "/their/packages")
def run(command, real=subprocess.run, **options):
    if "-m" in command:
        print(*command[1:], file=sys.stderr)
        os.makedirs(".venv/lib/python%d.%d/site-packages" % tuple(version), exist_ok=True)
    elif "-c" in command:
        return types.SimpleNamespace(returncode=int(not works))
    else:
        return real(command, **options)
importlib.metadata.distribution, subprocess.run = distribution, run
sys.platform, sys.version_info = platform, tuple(version)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def set_up(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def run(*flags, platform="linux", python=(3, 12), torch=None, works=False, needs="absent_package"):
        pretence, script = (
            json.dumps([platform, python, torch, works]),
            ROOT / "harness" / "common" / "setup_venv.py",
        )
        command = [sys.executable, "-c", PRETENDING, script, "--needs", needs, *flags, pretence]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("machine", "phrase"),
    [
        ({"platform": "darwin"}, "only on Linux, and this is macOS"),
        ({"python": (3, 15)}, "this is Python 3.15"),
        ({"python": (3, 9)}, "PYTHON=python3.12"),
        ({}, "the NVIDIA driver is 570.86.15"),
        ({"torch": "2.11.0+cpu"}, "add DEVICE=cpu"),
    ],
)
def test_set_up_stops_before_any_download_where_it_is_of_no_use(set_up, driver, machine, phrase):
    driver("570.86.15")
    done = set_up(**machine)
    assert done.returncode and phrase in done.stderr and "pip" not in done.stderr and not done.stdout


def test_with_no_gpu_set_up_keeps_a_cpu_torch_and_installs_nothing_for_tests(set_up, driver):
    driver(None)
    done = set_up(torch="2.9.1+cpu")
    assert done.stderr.endswith("pip install --quiet --editable .[triton]\n")


def test_set_up_keeps_a_working_torch_whatever_the_driver(set_up, driver, tmp_path):
    driver("570.86.15")
    done = set_up(torch="2.11.0+cu128", works=True)
    assert done.stdout == ".venv/bin/python" and "pip install" in done.stderr and "torch==" not in done.stderr
    assert [file.read_text() for file in tmp_path.rglob("*.pth")] == ["/their/packages\n"]


@pytest.mark.parametrize(("version", "fits"), [("2.8.0", False), ("2.9.1", True), ("3.1.0", True)])
def test_make_takes_the_torch_that_the_package_does(set_up, driver, version, fits):
    driver("570.86.15")
    done = set_up("--device=cpu", torch=version, works=True, needs="json")
    assert (done.stdout == sys.executable) == fits
    assert fits or ("needs >=2.9" in done.stderr and "torch==2.13.0" in done.stderr)
