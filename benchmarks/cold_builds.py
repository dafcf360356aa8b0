"""Builds each entry from an empty cache: with plain `load_inline`, and then as kernelrank does for a run.

It needs nvcc, cuobjdump and a CUDA build of torch, but no GPU. It exits 1 if an entry's machine code is not
the same both ways, or its build takes over a quarter of the plain one's time.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.common import ROOT, print_table
from harness.builds import toolkit
from harness.compat.targets import B200
from harness.formats.competition import read_competition
from harness.launch.compile_only import BuildTarget, compile_only
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher
from harness.launch.staging import EntryFolder
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.verdict import Verdict
from harness.submission.read import read_submission, submission_from_text

MOST_SHARE = 0.25
IMPORT = """
import time, torch.utils.cpp_extension
started = time.monotonic()
import submission
print(time.monotonic() - started)
"""


def plain_build(submission: Submission, scratch: Path) -> tuple[float, list[Path]]:
    """The seconds that an entry's import takes with no harness, and the libraries that it builds."""
    (folder := EntryFolder(submission)).lay_stage()
    includes = [flag.removeprefix("-I") for flag in toolkit.extra_includes(toolkit.cutlass_home())]
    environment = os.environ | {
        "TORCH_EXTENSIONS_DIR": str(scratch),
        "TORCH_CUDA_ARCH_LIST": "10.0a",
        "CUDA_HOME": str(toolkit.cuda_home()),
        "CPLUS_INCLUDE_PATH": os.pathsep.join(filter(os.path.isdir, includes)),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),  # for ninja
    }
    printed = subprocess.check_output([sys.executable, "-c", IMPORT], cwd=folder.stage, env=environment)
    return float(printed.split()[-1]), [*scratch.rglob("*.so")]


def our_build(launcher: Launcher, submission: Submission) -> tuple[float, list[Path]]:
    """The same in a worker. Its start and one call of the entry are in the time too."""
    compiled = compile_only(
        launcher, submission, Options(), BuildTarget(B200, for_a_run=True), lambda _: None
    )
    if compiled.verdict is not Verdict.BUILT:
        raise SystemExit(f"{submission.name} is {compiled.verdict}: {compiled.reason}")
    outputs = EntryFolder(submission).artefacts.glob("*/output")
    return compiled.duration_s, [file for file in outputs if file.read_bytes()[16] == 3]  # ELF's ET_DYN


def machine_code(libraries: list[Path]) -> Counter[str]:
    """Each kernel's instruction words. Names are left out, since some hold a hash of the source's path."""
    listing = "".join(subprocess.getoutput(f"cuobjdump -sass -arch sm_100a '{file}'") for file in libraries)
    kernels = listing.split("Function : ")[1:]
    return Counter("".join(re.findall(r"/\* 0x([0-9a-f]{16}) \*/", kernel)) for kernel in kernels)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="+", type=Path, metavar="ENTRY")
    competition, rows, met = read_competition(ROOT), [], True
    with tempfile.TemporaryDirectory() as scratch, ForkServer() as server:
        os.environ["KERNELRANK_CACHE"] = f"{scratch}/cache"
        launcher = Launcher(competition, server)
        our_build(
            launcher, submission_from_text("custom_kernel = id", competition, None, None, "")
        )  # a warm-up
        for number, file in enumerate(parser.parse_args().entries):
            os.environ["KERNELRANK_CACHE"] = f"{scratch}/cache{number}"
            submission = read_submission(file, competition)
            plain_s, theirs = plain_build(submission, Path(scratch, f"plain{number}"))
            ours_s, ours = our_build(launcher, submission)
            same = (code := machine_code(theirs)) == machine_code(ours) and bool(code)
            kernels = f"{code.total()}, {'the same' if same else 'NOT the same'}"
            rows.append(
                [file.name, f"{plain_s:.1f} s", f"{ours_s:.1f} s", f"{ours_s / plain_s:.2f}", kernels]
            )
            met &= same and ours_s <= MOST_SHARE * plain_s
    print(f"{len(os.sched_getaffinity(0))} cores")
    print_table(["Entry", "Plain", "kernelrank", "Share", "Kernels"], rows)
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
