"""The precompiled headers that all entries' bindings share."""

import json

import pytest

from harness.builds import cache
from harness.builds.bindings import Bindings
from harness.builds.commands import Commands
from harness.launch.compile_only import BuildTarget
from harness.launch.precompile import precompile_bindings
from tests.cuda_entries import IMPORTS, needs_compiler
from tests.support import assert_verdict, entry

pytestmark = [needs_compiler, pytest.mark.slow]
TWICE = "#include <torch/extension.h>\ntorch::Tensor twice(torch::Tensor x) { return x + x; }"
ZEROS = "torch::Tensor twice(torch::Tensor x) { return x + x + torch::zeros_like(x); }"


@pytest.fixture(scope="module")
def shared(cpu):
    precompile_bindings(cpu.launcher, cpu.competition.default_task, BuildTarget(None))
    yield cache.bindings_folder()
    cache.remove(cache.bindings_folder())


@pytest.mark.parametrize(
    ("code", "flags", "is_used"),
    [(TWICE, [], True), (TWICE, ["-O2"], True), (TWICE, ["-DNDEBUG"], False), (ZEROS, [], False)],
    ids=["plain", "optimised", "with a macro that changes them", "with an operator"],
)
def test_an_extension_works_whether_or_not_they_suit_it(cpu, shared, code, flags, is_used):
    options = f"functions=['twice'], extra_cflags={[*flags, '-H']}, verbose=True"
    top = f"{IMPORTS}lib = load_inline('shared', {code!r}, {options})\nassert lib.twice(torch.ones(1)) == 2"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), "passed")
    assert (f"! {shared}" in cpu.attachments.log) is is_used  # as -H marks a precompiled header


def test_a_build_that_uses_them_depends_on_the_headers_in_them(cpu, shared):
    top = f"{IMPORTS}load_inline('shared', {TWICE!r}, functions=['twice'])"
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), name="depends", mode="test"), "passed")
    [folder] = [cached.folder for cached in cache.contents() if cached.folder.name.startswith("depends")]
    kept = [json.loads(file.read_text())["about"] for file in folder.rglob("about.json")]
    headers = [header for about in kept for header in about["headers"]]
    for name in ("/pybind11/cast.h", "/torch/types.h"):  # the second is hidden by its stand-in
        assert any(header.endswith(name) for header in headers)


def test_they_are_set_aside_and_made_again_when_a_header_changes(tmp_path):
    header = tmp_path / "patched.h"
    (tmp_path / "shared").mkdir()
    bindings = Bindings(tmp_path / "shared", "c++", {"torch/extension.h": f'#include "{header}"'})
    for text in ("int one;", "int two;"):
        header.write_text(text)
        assert not bindings.precompiled_headers()
        bindings.precompile(Commands(tmp_path), ["c++"])
        assert str(header) in bindings.precompiled_headers()


def test_a_run_that_reads_them_ahead_finds_its_build_in_the_cache(cpu, shared):
    top = f"{IMPORTS}load_inline('shared', {TWICE!r}, functions=['twice'])"
    runs = [cpu.run(entry("return ref_kernel(data)", top), name="ahead", mode="test") for _ in range(2)]
    assert ["compiling" in run.phases_s for run in runs] == [True, False]


def test_no_entry_can_change_them(cpu, shared):
    [header] = shared.glob("*/torch/extension.h")
    top = f"open({str(header)!r}).read()\nopen({str(header)!r}, 'a')"
    assert_verdict(cpu.run(entry("pass", top), mode="test"), "build-error", "line 3", "Error: [Errno")
