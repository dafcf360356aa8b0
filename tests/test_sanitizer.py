"""The house entries under compute-sanitizer, outside the judge."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.common.locks import device_lock
from harness.compat.targets import Target
from harness.device.select import select_device
from tests.support import ROOT, TASKS

PROGRAM = """
import runpy, torch, task
kernel = runpy.run_path({file!r})["custom_kernel"]
for shape in {shapes!r}:
    kernel(task.{generator}(**shape, seed=1))
torch.cuda.synchronize()
"""


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("name", TASKS)
def test_house_entries_are_clean(competition, name, tool, tmp_path):
    device, task = select_device("cuda"), competition.task(name)
    if device.target != Target.of((9, 0)):
        pytest.skip("they are for Hopper")
    shapes = [dict(shape) for shape in task.shapes["cuda"].tests]
    if tool == "racecheck":  # it follows every access to shared memory, which takes too long at all shapes
        shapes = [*shapes[:2], shapes[-1]]
    file = str(ROOT / "submissions" / name / "hopper.py")
    own_kernels = ["--kernel-name", "kns=gem", "--kernel-name", "kns=decode_a"]
    options = [f"--tool={tool}", "--error-exitcode=9", *own_kernels, "--print-limit=5"]
    program = PROGRAM.format(file=file, shapes=shapes, generator=task.generator)
    # Without torch's cache each tensor is an allocation, whose ends memcheck knows.
    environment = {"TORCH_EXTENSIONS_DIR": str(tmp_path), "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    with device_lock(device.unit, print):
        done = subprocess.run(
            [
                "compute-sanitizer",
                *options,
                "--target-processes=application-only",
                sys.executable,
                "-c",
                program,
            ],
            cwd=ROOT,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
    print(done.stdout)
    assert done.returncode == 0 and "0 errors" in done.stdout, done.stdout + done.stderr
