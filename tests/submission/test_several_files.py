"""Entries with helper modules and sources beside them, in a folder, or in a zip."""

import hashlib
import json
import shutil
import signal
import stat
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Judge
from harness.model import bundle
from harness.submission.find import entries_under, find_entries
from harness.submission.read import read_submission
from tests.cuda_entries import IMPORTS, LAUNCH, check, gemv_source, needs_nvcc
from tests.support import RIGHT, assert_verdict, entry, in_folder, installed, json_lines

MAIN = """\
from pathlib import Path
from ops.gemv import product
assert "kernel" in (Path(__file__).parent / "csrc" / "kernel.cu").read_text()
def custom_kernel(data): return product(data)
"""
PROJECT = {
    "submission.py": MAIN,
    "ops/__init__.py": "",
    "ops/gemv.py": "from . import plain\n\ndef product(data):\n    return plain.ref_kernel(data)\n",
    "ops/plain.py": "from reference import ref_kernel\n",
    "csrc/kernel.cu": '#include "../common.cuh"\n// the kernel\n',
    "common.cuh": "#pragma once\n",
}
CUDA_PROJECT = {
    "submission.py": f"""{IMPORTS}import os
source = os.path.join(os.path.dirname(__file__), "kernel.cu")
lib = ctypes.CDLL(load("mine", [source], is_python_module=False))
{entry(LAUNCH)}""",
    "kernel.cu": '#include "decode.cuh"\n'
    + gemv_source(DECODE="h.x = element(byte); h.y = element(byte >> 4);"),
    "decode.cuh": """#include <cuda_fp16.h>
__device__ unsigned short element(unsigned code) {
    float tiny = __half2float(__ushort_as_half((code & 8) << 12 | (code & 7) << 9));
    return __half_as_ushort(__float2half(tiny * 16384.f));
}
""",
}
UNUSED = {
    "bench.py": "from submission import custom_kernel\n",
    "reference.py": "raise SystemExit('a stale copy')\n",
    "old.cu": "",
    "README.md": "notes",
}


def lay(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def zipped(file, files):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file


@given(st.text(), st.dictionaries(st.sampled_from(["a.py", "b/c.cu", "d e.h"]), st.text(), min_size=1))
def test_a_source_gives_its_files_back(main, helpers):
    assert bundle.split(bundle.join(main, helpers)) == {"submission.py": main, **helpers}


def test_a_folder_and_its_zips_are_one_version_of_the_files_that_it_uses(tmp_path, competition):
    files = PROJECT | UNUSED
    windows = {
        f"mine\\{name}".replace("/", "\\"): "\ufeff" + text.replace("\n", "\r\n")
        for name, text in files.items()
    }
    mac = {f"mine/{name}": text for name, text in files.items()} | {"__MACOSX/mine/._submission.py": b"\0\5"}
    [main] = find_entries([str(lay(tmp_path / "mine", files))], [tmp_path], None)
    archives = [
        zipped(lay(tmp_path / it, {"x": ""}) / "mine.zip", own) for it, own in (("w", windows), ("m", mac))
    ]
    read = [read_submission(file, competition) for file in (main, *archives)]
    assert len({(it.name, it.sha256, it.problem) for it in read}) == 1 and read[0].name == "mine"
    assert bundle.split(read[0].source) == PROJECT
    lay(tmp_path / "mine", {"common.cuh": "// edited"})
    assert read_submission(main, competition).sha256 != read[0].sha256


def test_a_single_file_keeps_its_hash_among_other_files(tmp_path, competition):
    source = RIGHT + "from utils import make_match_reference\n"
    lay(tmp_path, UNUSED | {"submission.py": source, "utils.py": "def make_match_reference(): ..."})
    submission = read_submission(tmp_path / "submission.py", competition)
    assert submission.sha256 == hashlib.sha256(source.encode()).hexdigest()


def test_a_folder_of_entries_is_a_batch_without_their_helpers(tmp_path, competition):
    uses = "import shared\n" + RIGHT
    lay(
        tmp_path / "nvfp4_gemm" / "ada",
        {"a.py": uses, "b.py": uses, "shared.py": "", "k.cu": "", "typo.py": "x = 1"},
    )
    lay(tmp_path / "nvfp4_gemm" / "bo" / "fast", PROJECT | UNUSED)
    rows = [read_submission(file, competition).row[1:] for file in entries_under(tmp_path, competition.names)]
    assert rows == [("ada", "a"), ("ada", "b"), ("ada", "typo"), ("bo", "fast")]


@pytest.mark.parametrize("name", ["mallory.py", "submission.py"])
@pytest.mark.parametrize(
    "use", ["import alice", "from bo import fast", "import bo.tricks", "open('bo/k.cu')"]
)
def test_no_entry_gets_a_rivals_file(tmp_path, competition, name, use):
    rivals = {"alice.py": RIGHT, "bo/fast.py": RIGHT, "bo/tricks.py": "", "bo/k.cu": ""}
    folder = lay(tmp_path / "submissions" / "nvfp4_gemv", rivals | {name: f"{use}\n{RIGHT}"})
    submission = read_submission(folder / name, competition)
    assert submission.source == f"{use}\n{RIGHT}" and not submission.problem
    assert folder / "alice.py" in entries_under(tmp_path, competition.names)


def test_a_name_that_happens_to_match_a_file_refuses_nobody(tmp_path, competition):
    source = f'import triton\nFLAGS = ["-Icutlass/include", "#include <cutlass/cutlass.h>"]\n{RIGHT}'
    lay(
        tmp_path,
        {"mine.py": source, "triton.py": RIGHT, "cutlass/include/cutlass/cutlass.h": "/" * (2 << 20)},
    )
    assert read_submission(tmp_path / "mine.py", competition).source == source


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"submission.py": RIGHT, "../out.py": ""}, "leaves its folder"),
        ({"submission.py": RIGHT, link("helper.py"): "../other"}, "has a link"),
        ({"submission.py": RIGHT, "big.bin": bytes(33 << 20)}, "32 MB"),
        (dict.fromkeys(map(str, range(2001)), ""), "2,000 files"),
        ({"a.py": RIGHT, "b.py": RIGHT}, "several entries (a.py"),
        ({"notes.md": ""}, "no submission.py"),
        (
            {"a.py": f"import big, bigger\n{RIGHT}", "big.py": "#" * 600_000, "bigger.py": "#" * 600_000},
            "1 MB in all",
        ),
    ],
    ids=["path", "link", "size", "count", "two", "none", "helpers"],
)
def test_a_bad_zip_is_told_why(tmp_path, competition, files, phrase):
    assert phrase in read_submission(zipped(tmp_path / "mine.zip", files), competition).problem
    assert [file.name for file in tmp_path.iterdir()] == ["mine.zip"]


def test_a_broken_zip_and_a_link_out_of_the_folder_are_refused(tmp_path, competition):
    folder = lay(tmp_path / "mine", {"a.py": f"import helper\n{RIGHT}", "b.zip": "PK", "../secret.py": ""})
    (folder / "helper.py").symlink_to(tmp_path / "secret.py")
    assert "leaves the entry's folder" in read_submission(folder / "a.py", competition).problem
    assert "cannot be unpacked" in read_submission(folder / "b.zip", competition).problem


def test_it_is_judged_and_its_stored_version_needs_no_other_file(tmp_path):
    zipped(tmp_path / "mine.zip", PROJECT)
    [first] = json_lines(in_folder(tmp_path, "run", "mine.zip", "--mode=test", "--device=cpu", "--json"))
    (tmp_path / "saved.py").write_text(in_folder(tmp_path, "show", "mine", "--source").stdout)
    [again] = json_lines(in_folder(tmp_path, "run", "saved.py", "--mode=test", "--device=cpu", "--json"))
    assert first["verdict"] == again["verdict"] == "passed" and first["sha256"] == again["sha256"]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_is_edited_under_watch_zipped_merged_and_judged_again_from_its_stored_versions(tmp_path, device):
    files, edited = (CUDA_PROJECT, "decode.cuh") if device == "cuda" else (PROJECT, "ops/plain.py")
    folder, flags = lay(tmp_path / "mine", files), [f"--device={device}", "--json"]
    mistake = ("16384.f", "8192.f") if device == "cuda" else ("\n", " as f\nref_kernel = lambda d: f(d) + 9")
    command, options = installed(tmp_path, "watch", "mine", *flags)
    runs = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as watcher:
        try:
            for text in (files[edited].replace(*mistake), f"{files[edited]}\n\n", None):
                runs.append(json.loads(watcher.stdout.readline()))
                lay(folder, {edited: text} if text else {})
        finally:
            watcher.send_signal(signal.SIGINT)
    assert [run["verdict"] for run in runs] == ["passed", "wrong", "passed"], runs
    assert len({run["sha256"] for run in runs}) == 3
    shutil.make_archive(tmp_path / "mine", "zip", tmp_path, "mine")
    shutil.rmtree(folder)
    [from_zip] = json_lines(in_folder(tmp_path, "run", "mine.zip", "--mode=test", *flags))
    assert (from_zip["verdict"], from_zip["sha256"]) == ("passed", runs[2]["sha256"])
    (tmp_path / "mine.zip").unlink()
    assert in_folder(tmp_path, "merge", ".", "--out=elsewhere").returncode == 0
    [again] = json_lines(in_folder(tmp_path, "rerank", "--rounds=1", "--out=elsewhere", *flags))
    assert (again["verdict"], again["sha256"]) == ("passed", runs[2]["sha256"])
    [compared] = json_lines(in_folder(tmp_path, "compare", "mine@1", "mine@3", "--rounds=2", *flags))
    assert compared["a_us"] > 0 < compared["b_us"]


def test_the_api_takes_helper_files_and_a_seed_and_an_error_has_the_helpers_line():
    helpers = {name: text for name, text in PROJECT.items() if name != "submission.py"}
    with Judge(device="cpu") as judge:
        run = judge.run(MAIN, files=helpers | {"ops/plain.py": "\ndef ref_kernel(data): 1 / 0"}, seed=7)
        assert_verdict(run, "crashed", 'File "ops/plain.py", line 2')
        assert run.seed == 7 and run.replay
        assert_verdict(judge.run(RIGHT, files={"../x.py": ""}), "build-error", "cannot name a helper file")


@needs_nvcc
@pytest.mark.parametrize(
    "build",
    ["load('k', ['kernel.cu'])", "load_inline('k', '', open('kernel.cu').read(), no_implicit_headers=True)"],
)
def test_a_compilers_error_has_the_helpers_line_and_is_cut(cpu, build):
    main = f"from torch.utils.cpp_extension import load, load_inline\n{build}\n{RIGHT}"
    cuda = f"// A kernel.\n__global__ void kernel(int* out) {{\n    *out = {'missing_' * 800};\n}}\n"
    compiled = check(cpu, bundle.join(main, {"kernel.cu": cuda}))
    assert_verdict(compiled, "build-error", "\nkernel.cu:3: error")
    assert max(map(len, compiled.reason.splitlines())) < 500


def test_a_data_file_that_the_entry_names_is_kept(cpu, tmp_path):
    files = {"submission.py": f"assert open('tiles.txt').read() == '64'\n{RIGHT}", "tiles.txt": "64"}
    assert_verdict(cpu.run_file(zipped(tmp_path / "mine.zip", files), mode="test"), "passed")


def test_helpers_that_pass_the_limit_once_joined_are_named_as_the_cause(tmp_path, competition):
    files = {"submission.py": f"import table\n{RIGHT}", "table.py": "x = 123\n" * 120_000}
    problem = read_submission(zipped(tmp_path / "mine.zip", files), competition).problem
    assert "it and its helper files come to 1,200,0" in problem
