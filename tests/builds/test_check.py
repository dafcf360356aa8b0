"""`check`, which compiles with no GPU."""

import pytest

from harness.builds.lines import entry_line, entry_line_of_ptx
from harness.builds.toolkit import cutlass_home
from tests.cuda_entries import IMPORTS, check, cuda_entry, gemv_source, inline, needs_nvcc
from tests.support import CUDA_ENTRY, RIGHT, assert_verdict, entry, in_folder, json_lines, kernelrank

pytestmark = needs_nvcc
GEMV_HOUSE_ENTRY = CUDA_ENTRY.with_name("hopper.py")
EMPTY = "__global__ void empty() {}"
HUNGRY = """
template <int N> __global__ void hungry(float* x) {
    __shared__ float tile[N];
    float held[N];
    for (int i = 0; i < N; ++i) held[i] = ((volatile float*)x)[i];
    tile[threadIdx.x] = *x;
    __syncthreads();
    for (int i = 0; i < N; ++i) ((volatile float*)x)[i] = held[N - 1 - i] * tile[i];
}
template __global__ void hungry<64>(float*);
"""


def test_the_command_reports_each_kernel_saves_the_ptx_and_records_nothing(tmp_path):
    (tmp_path / "mine.py").write_text(cuda_entry(HUNGRY + EMPTY, ["-maxrregcount=32", "--threads", "4"]))
    arguments = "check", tmp_path / "mine.py", "--out", tmp_path / "out", "--ptx", tmp_path / "ptx"
    done = kernelrank(*arguments, "--json")
    (report,) = json_lines(done)
    assert (done.returncode, report["verdict"], report["arch"]) == (0, "built", "sm_100a")
    kernels = {kernel["name"].removeprefix("void "): kernel for kernel in report["kernels"]}
    hungry, empty = kernels["hungry<64>"], kernels["empty"]
    assert (hungry["registers"], hungry["shared_bytes"]) == (32, 256) and hungry["spill_store_bytes"] > 0
    assert empty["shared_bytes"] == empty["spill_store_bytes"] == 0 < empty["registers"]
    assert ".target sm_100a" in (tmp_path / "ptx" / "mine.small.ptx").read_text()
    assert "hungry<64>" in kernelrank(*arguments).stdout  # from the cache, this time
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [("return bytes;", "return bites;", "bites"), ("prmt.b32 %0", "prmt.b33 %0", "b33")],
    ids=["C++", "PTX"],
)
def test_errors_are_at_the_entrys_own_lines(cpu, old, new, phrase):
    source = CUDA_ENTRY.read_text().replace(old, new)
    number = next(i for i, line in enumerate(source.splitlines(), 1) if new in line)
    assert_verdict(check(cpu, source, name="mine"), "build-error", f"\nmine.py:{number}: ", phrase)


def test_an_error_in_a_librarys_template_names_the_line_that_used_it(cpu):
    source = cuda_entry("#include <vector>\nstd::vector<int&> references;")
    assert_verdict(check(cpu, source, name="mine"), "build-error", "from mine.py:6")


ENTRY_LINES = ['B = f"""void b() {{', "    x = {size} * y;", '}}"""', 'A = """', "void a() {", "}", '"""']
GENERATED = ["#include <torch/types.h>", "void a() {", "}", "void b() {", "    x = 64 * y;", "}"]


@pytest.mark.parametrize(("number", "expected"), [(1, None), (2, 5), (3, 6), (4, 1), (5, 2), (9, None)])
def test_lines_are_found_through_templates_and_in_any_order(number, expected):
    assert entry_line(GENERATED, number, ENTRY_LINES) == expected


USES_THE_GPU = """
assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (10, 0)
scratch = torch.zeros(torch.cuda.get_device_properties(0).multi_processor_count, device="cuda")
scratch = scratch.cuda().to("cuda:0", non_blocking=True).to(torch.cuda.current_device())
with torch.cuda.stream(torch.cuda.Stream()):
    from reference import generate_input
    generate_input(m=128, k=256, l=1, seed=1)
torch.cuda.synchronize()
from torch.utils.cpp_extension import CUDA_HOME
assert os.path.isdir(CUDA_HOME) and torch.version.cuda.split(".") and torch.cuda.mem_get_info()[0]
assert torch.empty(1, device=scratch.device).device.type == "cuda"
"""
MODULE = f"{IMPORTS}module = load_inline('small', '', {EMPTY!r}, no_implicit_headers=True)\n"


@pytest.mark.parametrize(
    ("source", "verdict", "phrase", "kernels"),
    [
        (cuda_entry(EMPTY, top=USES_THE_GPU), "built", "", 1),
        (entry(f"assert data[0].is_cuda\n{inline(EMPTY)}.f()", IMPORTS), "built", "", 1),
        (entry("pass", f"{MODULE}assert module.warm_up() == 1"), "built", "ended early", 1),
        (entry("pass", f"{MODULE}undefined"), "build-error", "NameError", 1),
        (MODULE, "build-error", "does not define", 1),
        (entry("pass", f"{IMPORTS}try: {inline('oops')}\nexcept Exception: pass"), "build-error", "oops", 0),
        (entry("pass", "import time; time.sleep(60)"), "timeout", "--build-timeout", 0),
        (entry("load_inline(misspelt=1)", IMPORTS), "build-error", "misspelt", 0),
        (RIGHT, "unsupported", "Nothing was compiled: it called neither", 0),
        (entry("return undefined"), "build-error", "NameError", 0),
        (entry("return data[99]"), "build-error", "IndexError", 0),
        (entry("module.f(); undefined", MODULE), "build-error", "NameError", 1),
        (entry("module.f(); import absent_package", MODULE), "unsupported", "absent_package", 1),
        (entry("assert module.f() == 1, 'not one'", MODULE), "built", "call ended early", 1),
        (entry("return torch.compile(ref_kernel)(data)"), "unsupported", "for `torch.compile`", 0),
        (entry("pass", "def later(): import helion"), "unsupported", "cannot compile for Helion", 0),
        (entry("pass", f"{MODULE}def later(): import tilelang"), "built", "cannot compile for TileLang", 1),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else None,
)
def test_what_an_entry_does_around_its_build(cpu, source, verdict, phrase, kernels):
    compiled = check(cpu, source, name="around", build_limit_s=1 if verdict == "timeout" else None)
    assert_verdict(compiled, verdict, phrase)
    assert sum(len(extension.kernels) for extension in compiled.extensions) == kernels


def test_a_plain_librarys_function_reports_no_error(cpu):
    compiled = check(cpu, GEMV_HOUSE_ENTRY.read_text(), name="plain")
    assert (compiled.verdict, compiled.reason) == ("built", "")


@pytest.mark.skipif(not cutlass_home(), reason="no CUTLASS headers")
@pytest.mark.parametrize(
    ("include", "flags"),
    [
        ("<cutlass/version.h>", "[]"),
        ("<version.h>", "['-I' + os.environ['CUTLASS_PATH'] + '/include/cutlass']"),
        ('"cutlass/version.h"', "['-I/home/someone/cutlass/include']"),
        ('"/home/someone/cutlass/include/cutlass/version.h"', "[]"),
    ],
)
@pytest.mark.slow
def test_cutlass_is_found_wherever_it_is_expected(cpu, include, flags):
    source = cuda_entry(f"#include {include}\nstatic_assert(CUTLASS_MAJOR >= 3);", flags)
    assert_verdict(check(cpu, source), "built")


def test_thunderkittens_is_found_by_its_variable_and_is_otherwise_named(cpu, tmp_path, monkeypatch):
    source = cuda_entry('#include "kittens.cuh"\nstatic_assert(KITTENS == 9);')
    assert_verdict(check(cpu, source), "unsupported", "set THUNDERKITTENS_ROOT")
    (tmp_path / "clone" / "include").mkdir(parents=True)
    (tmp_path / "clone" / "include" / "kittens.cuh").write_text("#define KITTENS 9")
    (tmp_path / "entry.py").write_text(f"import os\nos.listdir(os.environ['THUNDERKITTENS_ROOT'])\n{source}")
    monkeypatch.setenv("THUNDERKITTENS_ROOT", str(tmp_path / "clone"))
    done = in_folder(tmp_path, "check", "entry.py")
    assert done.returncode == 0, done.stdout


def test_a_missing_cutlass_header_names_the_package_unless_that_is_here(cpu):
    expected = ("build-error", "absent.h") if cutlass_home() else ("unsupported", "nvidia-cutlass")
    assert_verdict(check(cpu, cuda_entry("#include <cutlass/absent.h>")), *expected)


def test_a_ptx_error_is_at_the_line_most_like_it():
    written = ['asm("add.f32 %0, %1, %2;");', 'asm("add.f32 %0, %1, oops;");']
    assert entry_line_of_ptx(["\tadd.f32 %f7, %f12, oops;"], 1, written) == 2


def test_what_an_entry_works_out_with_no_gpu_is_not_kept(cpu):
    source = entry("return ref_kernel(data)", "open(os.path.expanduser('~/tuned'), 'x')")
    assert_verdict(check(cpu, source, name="tuner"), "unsupported", "Nothing was compiled")
    assert_verdict(cpu.run(source, name="tuner", mode="test"), "passed")


def test_a_target_that_is_none_is_a_wrong_call():
    done = kernelrank("check", CUDA_ENTRY, "--arch", "b200")
    assert done.returncode == 2 and "such as sm_100a" in done.stderr


@needs_nvcc
@pytest.mark.parametrize("flags", [["-arch=sm_100a", "-dlto"], ["-gencode=arch=compute_100a,code=lto_100a"]])
def test_link_time_optimisation_builds(cpu, flags):
    compiled = check(cpu, cuda_entry(gemv_source(), flags))
    assert compiled.verdict == "built" and compiled.extensions[0].kernels, compiled.reason
