import shutil

import pytest

from harness.compat.diagnostics import build_failure
from harness.compat.targets import missing_feature, retarget_arch_list, retarget_flags
from harness.judge.staging import cache_root
from tests.support import CUDA_ENTRY, ROOT, assert_verdict, entry

HOPPER, B200 = (9, 0), (10, 0)
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-O3 -gencode=arch=compute_100a,code=sm_100a", "-O3 -gencode=arch=compute_90a,code=sm_90a"),
        ("-gencode arch=compute_100,code=sm_100", "-gencode arch=compute_90a,code=sm_90a"),
        (
            "-arch=sm_100f --ptxas-options=--gpu-name=sm_100a",
            "-arch=sm_90a --ptxas-options=--gpu-name=sm_90a",
        ),
        ("-arch=sm_80 -DSM_100=1 -maxrregcount=100", "-arch=sm_80 -DSM_100=1 -maxrregcount=100"),
    ],
)
def test_flags_move_to_the_device_and_stay_on_a_b200(flags, expected):
    assert retarget_flags(flags.split(), HOPPER) == expected.split()
    assert retarget_flags(flags.split(), B200) == flags.split()


@pytest.mark.parametrize(
    ("capability", "expected"),
    [(HOPPER, "8.0;9.0a"), ((8, 9), "8.0;8.9"), ((12, 0), "8.0;12.0a"), (B200, "8.0;10.0a")],
)
def test_the_arch_list_moves_too(capability, expected):
    assert retarget_arch_list("8.0;10.0a", capability) == expected


def test_cutlass_sm100_is_recognised_in_code_and_not_in_comments():
    assert "Blackwell" in missing_feature('auto s = "//"; using A = cutlass::arch::Sm100;', HOPPER)
    assert not missing_feature("// cutlass::arch::Sm100\n/* arch::Sm100\n */", HOPPER)
    assert not missing_feature("using A = cutlass::arch::Sm100;", B200)


def test_ptx_for_a_newer_gpu_is_unsupported():
    output = (
        "ptxas /tmp/x.ptx, line 9; error   : Instruction 'tcgen05.alloc' not supported on .target 'sm_90a'"
    )
    assert_verdict(build_failure(output), "unsupported", "tcgen05.alloc")


def extension(code, body="return ref_kernel(data)"):
    """An entry with a library that has no headers to compile, and is called through ctypes."""
    arguments = f"'same_name', {code!r}, is_python_module=False, no_implicit_headers=True, verbose=True"
    imports = "import ctypes; from torch.utils.cpp_extension import load_inline"
    return entry(body, f"{imports}\nlib = ctypes.CDLL(load_inline({arguments}))")


def numbered(number):
    return extension(
        f'extern "C" int number() {{ return {number}; }}',
        f"assert lib.number() == {number}\nreturn ref_kernel(data)",
    )


@needs_compiler
def test_entries_with_one_extension_name_get_their_own_cached_code(cpu):
    built = []
    for name, number in [("first", 1), ("second", 2), ("first", 1)]:
        assert_verdict(cpu.run(numbered(number), name=name, mode="test"), "passed")
        built += [path.stat().st_mtime_ns for path in cache_root().glob(f"{name}-*/build/extensions/*/*.so")]
    assert built[0] == built[2] != built[1]


@needs_compiler
def test_a_build_that_was_killed_leaves_no_lock_to_hang_on(cpu):
    slow_compiler = (
        "import os; open('cc', 'w').write('#!/bin/sh\\n[ $# -gt 3 ] && sleep 600\\nexec c++ \"$@\"')\n"
    )
    slow_compiler += "os.chmod('cc', 0o700); os.environ['CXX'] = os.path.abspath('cc')\n"
    endless = slow_compiler + numbered(1)
    assert_verdict(cpu.run(endless, name="killed", build_limit_s=3), "timeout")
    assert list(cache_root().glob("killed-*/build/extensions/*/lock"))
    assert_verdict(cpu.run(numbered(1), name="killed", mode="test", build_limit_s=120), "passed")


@needs_compiler
def test_the_compilers_first_errors_are_the_reason(cpu):
    run = cpu.run(extension("int f() { return undeclared; }"))
    assert_verdict(run, "build-error", "main.cpp:1:", "undeclared")
    assert "-isystem" not in run.reason and "-isystem" in cpu.attachments.log


@pytest.mark.parametrize("name", ["cuda_dp4a.py", "triton_rows.py"])
def test_a_gpu_entry_on_the_cpu_is_unsupported(cpu, name):
    assert_verdict(cpu.run_file(ROOT / "submissions" / "nvfp4_gemv" / name), "unsupported")


@pytest.mark.gpu
def test_a_build_for_sm_100a_runs_here_and_is_marked(gpu):
    source = CUDA_ENTRY.read_text()
    run = gpu.run(source.replace('"-O3"', '"-gencode=arch=compute_100a,code=sm_100a"'))
    assert_verdict(run, "passed")
    assert run.emulated == (() if gpu.judge.device.capability == B200 else ("retarget",))


@pytest.mark.gpu
def test_nvccs_errors_are_the_reason(gpu):
    source = CUDA_ENTRY.read_text()
    assert_verdict(
        gpu.run(source.replace("return bytes;", "return bites;")), "build-error", "cuda.cu(", "bites"
    )
