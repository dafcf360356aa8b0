"""Extensions in a real run, and the cache that they go to."""

import json
import site

import pytest

from harness.builds import cache, inputs, toolkit
from harness.builds.artefacts import Key
from harness.launch.compile_only import compile_only
from harness.model import bundle
from harness.model.job import Options
from tests.cuda_entries import IMPORTS, cuda_entry, gemv_source, needs_compiler
from tests.support import ROOT, assert_verdict, entry, in_folder, json_lines, kernelrank

pytestmark = needs_compiler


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


def compiles(bench, source, name):
    """Whether a compiler ran for an entry, which must pass."""
    steps = []
    run, _ = bench.judge.judge(bench.submission(source, name=name), Options(mode="test"), steps.append)
    assert_verdict(run, "passed")
    return any(step.startswith("compiling") for step in steps)


def test_the_cache_goes_by_entry_name_and_content(cpu):
    assert compiles(cpu, numbered(1), "first")
    assert not compiles(cpu, "# Python alone has changed\n" + numbered(1), "first")
    assert compiles(cpu, numbered(2), "first")
    assert not compiles(cpu, numbered(1), "first")
    assert compiles(cpu, numbered(1).replace("verbose=True", "extra_cflags=['-O1']"), "first")
    assert compiles(cpu, numbered(1), "second")


def with_header(number):
    top = f"""{IMPORTS}import tempfile
folder = tempfile.mkdtemp()
open(folder + '/number.h', 'w').write('#define NUMBER {number}')
file = tempfile.NamedTemporaryFile('w', suffix='.cpp')
print('#include <number.h>\\nextern "C" int number() {{ return NUMBER; }}', file=file, flush=True)
lib = ctypes.CDLL(load('from_files', file.name, ['-isystem', folder], is_python_module=False))
"""
    return entry(f"assert lib.number() == {number}\nreturn ref_kernel(data)", top)


def test_a_header_counts_and_temporary_names_do_not(cpu):
    assert [compiles(cpu, with_header(number), "header") for number in (1, 1, 2)] == [True, False, True]


def with_helpers(code, number, helpers):
    source = extension(code, f"assert lib.number() == {number}\nreturn ref_kernel(data)")
    source = source.replace("verbose=True", "extra_include_paths=[os.getcwd(), os.getcwd() + '/inc']")
    return bundle.join(f"import os\n{source}", helpers)


def test_a_new_header_that_hides_another_counts(cpu):
    code = '#include "n.h"\nextern "C" int number() { return N; }'
    inner = {"inc/n.h": "#define N 1"}
    assert compiles(cpu, with_helpers(code, 1, inner), "hiding")
    assert not compiles(cpu, with_helpers(code, 1, inner | {"more.py": ""}), "hiding")
    assert compiles(cpu, with_helpers(code, 2, inner | {"n.h": "#define N 2"}), "hiding")


def test_a_file_that_the_assembler_embeds_counts(cpu):
    code = r"""asm(".pushsection .rodata; digit: .incbin \"n.txt\"; .popsection");
    extern "C" __attribute__((visibility("hidden"))) const char digit;
    extern "C" int number() { return digit - 48; }"""
    for number in (1, 2):
        assert compiles(cpu, with_helpers(code, number, {"n.txt": str(number)}), "embedding")


def test_a_macro_counts_even_if_it_looks_like_a_temporary_name():
    def key(name, *macro):
        return Key(["c++", *macro, f"/tmp/{name}/a.cpp"], [], []).name

    assert key("tmp_kernel1") == key("tmp_kernel2")
    assert key("tmp_kernel1", "-DNAME=tmp_kernel1") != key("tmp_kernel2", "-DNAME=tmp_kernel2")


def test_every_header_counts_but_our_stand_ins(tmp_path):
    headers = [f"{site.getsitepackages()[0]}/some_library/a.h", "/usr/include/eigen3/Eigen/Core"]
    headers += ["/usr/include/c++/12/vector", f"{toolkit.torch_include()}/pybind11/cast.h"]
    (tmp_path / "a.d").write_text(f"a.o: {' '.join(headers)} main{inputs.SLIM_SUFFIX}/torch/all.h")
    assert inputs.headers_in(tmp_path / "a.d", tmp_path) == headers


def test_a_library_that_is_replaced_inside_the_toolkit_counts(tmp_path, monkeypatch):
    home = tmp_path / "cuda"
    for file in (home / "bin" / "nvcc", home / "include" / "copied.h"):
        file.parent.mkdir(parents=True)
        file.touch()
    monkeypatch.setenv("CUDA_HOME", str(home))
    code = f'#include "{home}/include/copied.h"\nextern "C" int number() {{ return NUMBER; }}'
    (tmp_path / "copied.py").write_text(extension(code, "return ref_kernel(data) * lib.number()"))
    for number, verdict in [(1, "passed"), (2, "wrong")]:
        (home / "include" / "copied.h").write_text(f"#define NUMBER {number}")
        [run] = json_lines(in_folder(tmp_path, "run", "copied.py", "--mode=test", "--device=cpu", "--json"))
        assert run["verdict"] == verdict, run["reason"]


def test_a_static_library_counts(cpu):
    source = extension('extern "C" int inner(); extern "C" int number() { return inner(); }', "BODY")
    source = source.replace("verbose=True", "extra_ldflags=['-L' + os.getcwd(), '-linner']")
    for number in (1, 2):
        make = f"echo 'int inner() {{ return {number}; }}' | cc -fPIC -xc -c - -o i.o && ar rc libinner.a i.o"
        body = f"assert lib.number() == {number}; return ref_kernel(data)"
        run = cpu.run(f"import os; os.system({make!r})\n{source.replace('BODY', body)}", name="static")
        assert_verdict(run, "passed")


def with_compiler(script):
    script = f'#!/bin/sh\n{script}\nexec c++ "$@"'
    return f"""import os; open('cc', 'w').write({script!r})
os.chmod('cc', 0o700); os.environ['CXX'] = os.path.abspath('cc')
{numbered(1)}"""


def test_another_version_of_the_compiler_counts(cpu):
    versions = [with_compiler(f'[ "$1" = --version ] && echo {version}') for version in (1, 1, 2)]
    assert [compiles(cpu, source, "compiler") for source in versions] == [True, False, True]


def test_a_compiler_that_is_killed_is_tried_once_more(cpu):
    once = with_compiler('[ "$1" = -MD ] && [ ! -e $TMPDIR/died ] && touch $TMPDIR/died && kill -9 $$')
    died = "assert os.path.exists(os.environ['TMPDIR'] + '/died')"
    assert_verdict(cpu.run(f"{once}\n{died}", name="killed once", mode="test"), "passed")
    always = with_compiler('[ "$1" = -MD ] && kill -9 $$')
    assert_verdict(cpu.run(always, name="killed twice", mode="test"), "build-error", "killed twice")


def test_a_build_that_was_killed_leaves_no_lock_to_hang_on(cpu):
    kept = "build_directory=os.path.expanduser('~')"
    endless, quick = (
        with_compiler(s).replace("verbose=True", kept) for s in ("[ $# -gt 3 ] && sleep 600", "")
    )
    assert "--build-timeout" in cpu.run(endless, name="killed", build_limit_s=3).reason
    assert list(cache.cache_root().glob("killed-*/build/home/lock"))
    assert_verdict(cpu.run(quick, name="killed", mode="test", build_limit_s=120), "passed")


def test_the_compilers_first_errors_are_the_reason(cpu):
    run = cpu.run(extension("int f() { return undeclared; }"), name="typo")
    assert_verdict(run, "build-error", "typo.py:3: error", "undeclared")
    assert "-isystem" not in run.reason and "-isystem" in cpu.attachments.log


def test_a_cuda_entry_on_the_cpu_is_unsupported(cpu):
    assert_verdict(cpu.run_file(ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"), "unsupported")


@pytest.mark.gpu
def test_the_driver_and_cublas_can_be_linked(gpu):
    code = "#include <cuda.h>\n#include <cublasLt.h>\n"
    code += 'extern "C" int f() { return cuInit(0) + !cublasLtGetVersion(); }'
    source = extension(code, "assert lib.f() == 0\nreturn ref_kernel(data)")
    options = "with_cuda=True, extra_ldflags=['-lcuda', '-lcublas', '-lcublasLt']"
    assert_verdict(gpu.run(source.replace("verbose=True", options), mode="test"), "passed")


def test_a_library_that_only_nvidias_wheels_have_is_linked_from_there(tmp_path, monkeypatch):
    wheel, home = tmp_path / "nvidia" / "cudnn" / "lib", tmp_path / "cuda"
    for file in (wheel / "libcudnn.so.9", wheel / "libcublas.so.13", home / "lib64" / "libcublas.so"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    monkeypatch.setattr(toolkit, "_package_folders", lambda name: [tmp_path / name])
    assert toolkit.link_flags("-lcudnn", home) == [f"-L{wheel}", "-l:libcudnn.so.9", f"-Wl,-rpath,{wheel}"]
    for flag in ("-lcublas", "-lm", "-l*", "-O2"):
        assert toolkit.link_flags(flag, home) == [flag]


def test_the_least_recently_used_builds_go_first(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path))
    monkeypatch.setenv("KERNELRANK_CACHE_GB", "0.0025")
    hoard = entry("return ref_kernel(data)", "open(os.path.expanduser('~/x'), 'wb').write(os.urandom(10**6))")
    for name in "abac":
        assert_verdict(cpu.run(hoard, name=name, mode="test"), "passed")
    assert [cached.folder.name[0] for cached in cache.contents()] == ["a", "c"]


def test_many_small_entries_do_not_pile_up(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    for name in "abc":
        cpu.run("open(__import__('os').path.expanduser('~/x'), 'w').write('x')", name=name, mode="test")
    cpu.run("keeps = 'nothing'", name="d", mode="test")
    assert [cached.folder.name[0] for cached in cache.contents()] == ["b", "c"]


def test_clearing_spares_what_is_in_use_and_what_is_not_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELRANK_CACHE", str(tmp_path))
    idle, busy, other = (tmp_path / name for name in (f"a-{'0' * 16}", f"b-{'0' * 16}", "my-notes"))
    for folder in (idle, busy, other):
        folder.mkdir()
        (folder / "file").write_text("x" * 10_000)
    with cache.folder_lock(busy):
        report = json.loads(kernelrank("cache", "--clear", "--json").stdout)
    assert report["entries"] == 1 and report["freed_bytes"] == report["bytes"] >= 10_000
    assert [folder.exists() for folder in (idle, busy, other)] == [False, True, True]
    monkeypatch.setenv("KERNELRANK_CACHE_GB", "lots")
    assert "KERNELRANK_CACHE_GB" in kernelrank("cache").stderr


def test_a_batch_on_a_cpu_builds_side_by_side_and_judges_nothing_meanwhile(tmp_path):
    """Each compiler waits until it has seen the other start, which one after another could not."""
    for name, other in ("ab", "ba"):
        wait = f"touch {tmp_path}/{name}; until [ -e {tmp_path}/{other} ]; do sleep 0.05; done"
        log = f"print({name!r}, file=open('{tmp_path}/imports', 'a'))\n"
        (tmp_path / f"{name}.py").write_text(log + with_compiler(f"[ $# -gt 3 ] && {{ {wait}; }}"))
    (tmp_path / "c.py").write_text(extension("not C++"))
    options = ["--jobs=2", "--no-sandbox", "--device=cpu", "--mode=test", "--build-timeout=60", "--json"]
    done = kernelrank("run", tmp_path / "*.py", *options, "--out", tmp_path)
    assert [run["verdict"] for run in json_lines(done)] == ["passed", "passed", "build-error"]
    assert (tmp_path / "imports").read_text().split()[2:] == ["a", "b"]


@pytest.mark.gpu
def test_an_entry_that_uses_the_gpu_as_it_is_imported_is_built_ahead_too(gpu):
    top = "count = torch.cuda.get_device_properties(0).multi_processor_count\n"
    top += "torch.ones(count).cuda().sum().item()"
    source = cuda_entry(gemv_source(), "['-arch=sm_100a', f'-DCOUNT={count}']", top)
    compile_only(
        gpu.launcher, gpu.submission(source, name="ahead"), Options(), gpu.judge.build_target(print), print
    )
    assert not compiles(gpu, source, "ahead")
