"""Builds that fail: found once, and remembered."""

from pathlib import Path

import pytest

from harness.builds import failures
from tests.builds.test_builds import extension
from tests.cuda_entries import IMPORTS, check, needs_compiler, needs_nvcc
from tests.support import assert_verdict, entry

LIBRARY = "#define AT_DISPATCH(x) using scalar_t = x;\nTensor relu(Tensor);"
UNKNOWN = 'cuda.cu(4): error: identifier "launch" is undefined\n    launch();\n'
BAD_SYNTAX = 'cuda.cu(7): error: expected a ";"\n'
CURABLE = 'cuda.cu(9): error: namespace "at" has no member "relu"\n'


@pytest.mark.parametrize(
    ("output", "certain"),
    [
        (UNKNOWN, UNKNOWN),
        (UNKNOWN + CURABLE, UNKNOWN),
        (CURABLE + UNKNOWN, ""),
        ("a.cpp:3:5: error: ‘scalar_t’ was not declared in this scope\n", ""),
        ("a.cpp:3:5: error: ‘rel’ is not a member of ‘at’\n",) * 2,
        ("a.cpp:3:5: error: 'class T' has no member named 'sise'\n",) * 2,
        ("a.cpp:3:5: error: redefinition of ‘void f()’\n",) * 2,
        ("a.cpp:3:5: error: no match for ‘operator<<’\n", ""),
        ('cuda.cu(4): error: class "uint3" has no member "relu"\n',) * 2,
        ('cuda.cu(4): error: class "std::hash<T>" has no member "relu"\n', ""),
        (BAD_SYNTAX, BAD_SYNTAX),
        ("a.cpp:3:5: error: expected ‘)’ before ‘&’ token\n", ""),
        ("Segmentation fault\n", ""),
    ],
)
def test_only_errors_that_the_real_headers_cannot_cure_are_certain(output, certain):
    assert failures.certain_part(output, lambda: LIBRARY, lambda: False) == certain


def test_bad_syntax_is_in_doubt_if_the_slim_headers_lack_a_macro_of_the_source():
    assert not failures.certain_part(BAD_SYNTAX, lambda: LIBRARY, lambda: True)


@pytest.mark.parametrize(
    ("output", "is_its_fault"),
    [
        (f"FAILED with status 1: cicc /b/cuda.cu\n{UNKNOWN}", True),
        (f"FAILED with status 1: c++ /b/main.cpp\n{UNKNOWN}", False),
        (f"FAILED with status -9: cicc /b/cuda.cu\n{UNKNOWN}", False),
        ("FAILED with status 1: cicc /b/cuda.cu\nx.h:1:1: error: No space left on device", False),
    ],
)
def test_a_failure_of_the_machine_or_of_another_file_is_not_remembered(output, is_its_fault):
    assert failures.is_fault_of(Path("/b/cuda.cu"), output) == is_its_fault


# An entry's first lines: it tells of each compilation that it starts.
COUNTING = """
import os, subprocess
start = subprocess.Popen.__init__
def counted(self, command, *args, **kwargs):
    if "-c" in command and isinstance(command, list) and "--dryrun" not in command:
        os.write(1, b"compiled for the host")
    if "--dryrun" in command and os.devnull not in command:  # which only asks where the toolkit is
        os.write(1, b"with slim headers" if "slim-headers" in str(command) else b"with real headers")
    start(self, command, *args, **kwargs)
subprocess.Popen.__init__ = counted
"""


@needs_compiler
def test_a_failed_build_is_remembered_until_a_header_of_its_own_changes(cpu):
    def judged(header):
        writing = f"import os; open(os.environ['TMPDIR'] + '/n.h', 'w').write({header!r})\n"
        source = extension('#include "n.h"\nint f() { return number; }')
        source = source.replace("verbose=True", "extra_include_paths=[os.environ['TMPDIR']]")
        run = cpu.run(COUNTING + writing + source, name="remembered", mode="test")
        return run, cpu.attachments.log.count("compiled for the host")

    (first, compiled_first), (second, compiled_second) = judged(""), judged("")
    assert_verdict(first, "build-error", "number")
    assert (second.verdict, second.reason) == (first.verdict, first.reason)
    assert (compiled_first, compiled_second) == (1, 0)
    assert_verdict(judged("int number;")[0], "passed")


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "error"),
    [("misspelt", 'identifier "misspelt" is undefined'), ("1)", "expected"), ("threadIdx.w", "no member")],
)
def test_an_error_that_torch_cannot_cure_is_found_without_a_second_build(cpu, value, error):
    cuda = f"__global__ void k(float* x) {{ *x = {value}; }}"
    source = COUNTING + entry("pass", f"{IMPORTS}load_inline('k', '', {cuda!r})")
    first, second = (check(cpu, source, name="misspelt") for _ in range(2))
    assert_verdict(first, "build-error", error)
    _, slim, afterwards = first.log.partition("with slim headers")
    assert slim and "with real headers" not in afterwards
    assert second.reason == first.reason and "slim headers" not in second.log


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    ["struct Options { TORCH_ARG(int, size) = 1; };", "struct Rows { Rows(at::TensorIterator& it) {} };"],
)
def test_a_name_that_only_the_real_headers_have_is_no_error_of_syntax(cpu, code):
    assert_verdict(check(cpu, entry("pass", f"{IMPORTS}load_inline('macro', {code!r})")), "built")
