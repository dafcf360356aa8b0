import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from harness.formats.starters import starter
from harness.model.job import Options
from harness.tools.profiling.profile import nsight, read_counters, trace
from harness.tools.profiling.sanitize import read_findings, sanitize
from harness.tools.profiling.session import Subject, Tool, run_under_tool
from harness.tools.profiling.trace import read_trace
from tests.support import RIGHT, entry, json_lines, kernelrank

SHAPE = {"m": 128, "k": 256, "l": 1}
ONE_SHAPE = Options(shape="m=128,k=256,l=1")
REPORT = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at fill(float *)+0x90 in /cache/stage/cuda.cu:2
=========     by thread ({thread},0,0) in block (0,0,0)
=========     Saved host backtrace up to driver entry point at kernel launch time
=========         Host Frame: custom_kernel in submission.py:1
=========
"""


def subject(bench, source, name=None):
    return Subject(bench.launcher, bench.judge.device, bench.submission(source, name=name), ONE_SHAPE, print)


def line_with(source, text):
    return next(number for number, line in enumerate(source.split("\n"), 1) if text in line)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}")


def test_a_profile_lists_what_one_call_runs(bench):
    source = entry("c = data[-1]; c.zero_(); c.zero_(); return c.neg_()")
    profile = trace(subject(bench, source), [SHAPE, SHAPE | {"m": 256}])
    assert profile.failure is None, profile.failure.reason
    for shape in profile.shapes:
        assert [kernel.launches for kernel in shape.kernels] == [2, 1]
        assert "neg" in shape.kernels[1].name and shape.kernels[1].time_us > 0
    names = {str(event.get("name")) for event in json.loads(profile.file)["traceEvents"]}
    assert "custom_kernel m=256 k=256 l=1" in names and "kernelrank_read" not in names


@pytest.mark.slow
def test_the_command_keeps_the_trace_or_gives_the_entrys_fault(tmp_path):
    for name, source in (("good", RIGHT), ("bad", entry("1 / 0"))):
        (tmp_path / f"{name}.py").write_text(source)
    flags = ["--device=cpu", "--out", tmp_path]
    [good] = json_lines(kernelrank("profile", tmp_path / "good.py", *flags, "--json"))
    assert good["shapes"][0]["kernels"] and "traceEvents" in json.loads(Path(good["file"]).read_text())
    bad = kernelrank("profile", tmp_path / "bad.py", *flags)
    assert bad.returncode == 1 and "ZeroDivisionError" in bad.stdout


@pytest.mark.parametrize("content", [b"", b"[]", b'{"traceEvents": [1]}', b'{"traceEvents": []}'])
def test_a_trace_that_the_entry_spoilt_is_refused(content):
    with pytest.raises(ValueError):
        read_trace(content, [SHAPE], on_gpu=True)


@pytest.mark.parametrize(
    ("verb", "program"), [(["sanitize"], "compute-sanitizer"), (["profile", "--ncu"], "ncu")]
)
def test_a_missing_tool_or_gpu_is_named(verb, program, tmp_path):
    environment = os.environ | {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    done = kernelrank(*verb, "cuda_dp4a", "--out", tmp_path, env=environment)
    code, cause = (3, "is neither") if torch.cuda.is_available() else (2, "needs an NVIDIA GPU")
    assert done.returncode == code and f"{program} {cause}" in done.stderr


def test_findings_point_to_the_entrys_own_line():
    source = (
        'import torch\n\nCUDA = """\n__global__ void fill(float* out) {\n    out[threadIdx.x + 1] = 1;\n}"""'
    )
    generated = b"__global__ void fill(float* out) {\n    out[threadIdx.x + 1] = 1;\n}"
    log = REPORT.format(thread=31) + REPORT.format(thread=30) + "========= ERROR SUMMARY: 2 errors\n"
    [finding] = read_findings(log, source, lambda name: generated)
    assert (finding.line, finding.code) == (5, "out[threadIdx.x + 1] = 1;")
    assert finding.details == ["at fill(float *)+0x90 in line 5", "by thread (31,0,0) in block (0,0,0)"]


def test_counters_are_read_from_ncus_table():
    log = ["==PROF== Connected", '"Kernel Name","gpu__time_duration.sum"', '"","ns"', '"gemv(int)","26,400"']
    assert [(c.name, c.time_us, c.memory_percent) for c in read_counters(log)] == [("gemv(int)", 26.4, None)]


def test_under_a_tool_the_entry_is_confined_and_cannot_pass_off_a_secret(cpu, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    source = entry("print(open(SECRET).read())", f"SECRET = {str(secret)!r}; os.symlink(SECRET, 'link')")
    tool = Tool([shutil.which("sh"), "-c", '"$@"; echo $? > report', "tool"])
    with run_under_tool(
        subject(cpu, source), tool, [SHAPE], lambda calls: calls.call(SHAPE, first=True)
    ) as outcome:
        assert (outcome.read("report"), outcome.read("link")) == (b"0\n", b"")
    if "landlock" in outcome.sandbox:
        assert outcome.failure.verdict == "crashed" and str(secret) in outcome.failure.reason


@pytest.mark.gpu
@needs("compute-sanitizer")
@pytest.mark.parametrize(
    ("language", "right", "wrong"),
    [("cuda", "n + j] = sum", "n + j + 1] = sum"), ("triton", "tl.store(out +", "tl.store(out + 1 +")],
)
def test_the_sanitizer_finds_the_line_of_a_stray_write(gpu, language, right, wrong):
    source = starter(gpu.competition.default_task, language)
    clean = sanitize(subject(gpu, source), "memcheck")
    assert (clean.count, clean.failure) == (0, None), clean.log + clean.outcome.log
    found = sanitize(subject(gpu, source.replace(right, wrong)), "memcheck")
    assert [finding.line for finding in found.findings] == [line_with(source, right)], found.log
    assert "Invalid __global__ write" in found.findings[0].what


@pytest.mark.gpu
@needs("compute-sanitizer")
def test_racecheck_finds_a_missing_barrier(gpu):
    race = "__shared__ volatile float last; last = sum; out[0] = last;"
    source = starter(gpu.competition.default_task, "cuda").replace(
        "    if (threadIdx.x == 0)", f"{race}\nif (1)"
    )
    found = sanitize(subject(gpu, source), "racecheck")
    assert found.count and {finding.line for finding in found.findings} == {line_with(source, race)}, (
        found.log
    )


@pytest.mark.gpu
@needs("ncu")
def test_nsight_sees_the_entrys_kernels_alone(gpu):
    profile = nsight(subject(gpu, entry("return data[-1].neg_()")), shutil.which("ncu"), SHAPE)
    assert profile.failure is None, profile.failure.reason
    [launch] = profile.counters
    assert "neg" in launch.name and profile.file
    assert None not in (
        launch.time_us,
        launch.compute_percent,
        launch.memory_percent,
        launch.occupancy_percent,
    )
