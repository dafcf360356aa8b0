"""Finding the safetensors files that a problem's workloads name."""

import os
import zlib
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable

_VARIABLE = "FLASHINFER_TRACE_DIR"
_LFS_POINTER = b"version https://git-lfs"
_PIECE_BYTES = 4 << 20


def find_blob(named: str, root: Path) -> Path:
    """Find a file under the problem's `root`, or else under $FLASHINFER_TRACE_DIR. Raises UsageError.

    Either may stand for the first folders of the path, as `data/flashinfer-trace` does in SOL-ExecBench.
    """
    trace_folder = os.environ.get(_VARIABLE)
    roots = [root, Path(trace_folder).absolute()] if trace_folder else [root]
    parts = Path(named).parts
    candidates = (folder.joinpath(*parts[start:]) for folder in roots for start in range(len(parts)))
    file = next(filter(os.path.isfile, candidates), None)
    if file is None:
        searched = " or ".join(map(str, roots))
        advice = f"set {_VARIABLE} to a download of the data set flashinfer-ai/flashinfer-trace"
        raise UsageError(f"a workload needs {printable(named)}, which is not under {searched}; {advice}")
    try:
        with file.open("rb") as opened:
            start = opened.read(len(_LFS_POINTER))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if start == _LFS_POINTER:
        raise UsageError(f"{file} is only a pointer of Git LFS; run `git lfs pull` in its repository")
    return file


def checksum_of(file: Path) -> int:
    """A checksum of a file's content, so that runs go stale when their inputs change."""
    checksum = 0
    with file.open("rb") as opened:
        for piece in iter(lambda: opened.read(_PIECE_BYTES), b""):
            checksum = zlib.crc32(piece, checksum)
    return checksum
