"""Stand-ins for torch's headers. `AT_PER_OPERATOR_HEADERS` tells a source whether it has them."""

import threading

import pytest

from harness.builds.commands import CommandFailed, Commands
from harness.builds.slim_headers import SlimHeaders
from tests.cuda_entries import FOR_B200, IMPORTS, check, needs_compiler, needs_nvcc
from tests.support import assert_verdict, entry

IS_SLIM = """
#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)
extern "C" int is_slim() { return EXPANDED(AT_PER_OPERATOR_HEADERS)[0] == '1'; }
"""
USUAL = """
#include <torch/extension.h>
std::vector<torch::Tensor> work(torch::Tensor x, std::optional<double> scale) {
    TORCH_CHECK(x.dtype() == torch::kFloat32, "floats only");
    static_assert(sizeof(sqrt(1.0f)) == sizeof(float));
    auto out = torch::zeros({x.size(0)}, x.options());
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "work", [&] { out.data_ptr<scalar_t>()[0] = 5; });
    return {out + x * scale.value_or(1), torch::cat({x, torch::empty_like(x).fill_(7)})};
}
"""
USING = """
first, second = lib.work(torch.ones(2), 3)
assert first.tolist() == [8, 3] and second.tolist() == [1, 1, 7, 7]
try:
    lib.work(torch.ones(2).half(), None)
except RuntimeError as error:
    print(error, lib.is_slim())
"""


@needs_compiler
def test_a_usual_extension_is_built_with_them_and_works(cpu):
    top = f"{IMPORTS}lib = load_inline('usual', {USUAL + IS_SLIM!r}, functions=['work', 'is_slim']){USING}"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), "passed")
    assert cpu.attachments.log == "floats only 1\n"


@needs_compiler
@pytest.mark.slow
def test_a_source_that_needs_more_gets_the_real_ones_and_sees_no_error(cpu):
    code = f"#include <ATen/ATen.h>\nat::Tensor f(at::Tensor x) {{ return relu(x); }}{IS_SLIM}"
    options = "is_python_module=False, no_implicit_headers=True, verbose=True"
    top = f"{IMPORTS}print('slim:', ctypes.CDLL(load_inline('more', {code!r}, {options})).is_slim())"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), "passed")
    assert "slim: 0" in cpu.attachments.log and "error" not in cpu.attachments.log


@needs_nvcc
@pytest.mark.slow
def test_a_kernel_is_the_same_with_the_real_ones(cpu):
    kernel = """
    template <class T> __global__ void k(T* x, at::Half* h) { *x = sqrt(abs(*x)) * max(*x, x[1]) + *h; }
    void f(torch::Tensor x) {
        AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "f", [&] { k<<<1, 1>>>(x.data_ptr<scalar_t>(), 0); });
    }"""
    build = f"{IMPORTS}load_inline('k', '', {kernel!r}, extra_cuda_cflags={FOR_B200})"
    slim, full = (
        check(cpu, entry("pass", f"os.environ['KERNELRANK_FULL_HEADERS'] = {value!r}\n{build}")).extensions[0]
        for value in ("", "1")
    )
    bodies = [it.ptx[0].partition(".entry")[2] for it in (slim, full)]
    assert len(slim.kernels) == 2 and bodies[0] == bodies[1] != ""


def headers_for(folder, code, header=""):
    (folder / "own.h").write_text(header)
    (folder / "main.cpp").write_text(f'#include <torch/extension.h>\n#include "own.h"\n{code}')
    return SlimHeaders(folder / "main.cpp")


@pytest.mark.parametrize(
    "code",
    [
        "auto x = torch::ones({1}, torch::requires_grad());",
        "auto x = torch::tensor({1.0, 2.0});",
        "#ifdef TORCH_LIBRARY\n#endif",
        "#ifndef CHECK\n#define CHECK(x)\n#endif",
        "using namespace at; const int stride = 2;",
        "#if 0\n# elif defined(AT_FORALL_X)\n#endif",
    ],
)
def test_they_are_not_used_where_code_would_compile_and_differ(tmp_path, code):
    assert headers_for(tmp_path, "#if TORCH_VERSION_MAJOR > 1 && !defined(CHECK_CUDA)\n#endif").may_serve
    assert not headers_for(tmp_path, code).may_serve
    assert not headers_for(tmp_path, "", header=code).may_serve
    (elsewhere := tmp_path / "found_by_a_flag.h").write_text(code)
    assert not headers_for(tmp_path, "").have_served([str(elsewhere)])


def test_bindings_in_a_header_that_was_not_foreseen_need_the_real_ones(tmp_path):
    (elsewhere := tmp_path / "found_by_a_flag.h").write_text("PYBIND11_MODULE(x, m) {}")
    assert not headers_for(tmp_path, "").have_served([str(elsewhere)])
    assert headers_for(tmp_path, "namespace py = pybind11;").have_served([str(elsewhere)])


def test_a_failed_attempt_ends_nothing_else_but_another_failure_ends_an_attempt(tmp_path):
    commands, started = Commands(tmp_path), threading.Event()
    with pytest.raises(CommandFailed):
        (first := commands.attempt()).together([lambda: first.run("false")])
    assert commands.run("echo on") == "on\n"

    def endless():
        attempt = commands.attempt()
        started.set()
        attempt.run("sleep 1000")

    with pytest.raises(CommandFailed, match="status 7"):
        commands.together([endless, lambda: started.wait() and commands.run("exit 7")])
