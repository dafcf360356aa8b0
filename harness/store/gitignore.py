"""`results/.gitignore`, which keeps our own files out of git, and leaves a user's alone."""

import re
from pathlib import Path

from harness.common import files

_BEGIN = b"# kernelrank's own files. It rewrites the lines from here"
_END = b"# to here."
_OUR_BLOCK = re.compile(re.escape(_BEGIN) + rb".*?" + re.escape(_END) + rb"\r?\n?", re.DOTALL)
# Release 0.1 ignored everything but two folders, and so a user's own files too.
_OLD_BLOCK = re.compile(rb"# Written by kernelrank\. The rest is made.*\n/\*\r?\n!/shared/\r?\n!/runs/\r?\n")
# These grow or differ between clones. `results/shared/` carries what they hold.
_LOCAL = (
    "/runs.jsonl",
    "/withdrawals.jsonl",
    "/tasks.json",
    "/leaderboard.sha256",
    "/queue.sqlite*",
    "/.index.sqlite*",
    "/.lock",
    "/.backup",
    "/.*.lock",
    ".*.tmp",
    f"/sources/{'?' * 64}.txt",
    "/backups/leaderboard-*.csv",
    "/profiles/*-????????T??????.*",
)
# A served competition's sources and logs are private, and its fingerprints would give hidden shapes away.
_PRIVATE = ("/rules.json", "/server/", "/shared/", "/runs/")


def write_gitignore(results: Path, is_private: bool) -> None:
    """Bring our lines of the file up to date."""
    path = results / ".gitignore"
    old = path.read_bytes() if path.exists() else b""
    users_own = _OLD_BLOCK.sub(b"", _OUR_BLOCK.sub(b"", old)).strip()
    patterns = [*_LOCAL, *(_PRIVATE if is_private else ())]
    if not users_own:  # git will not pull a file over an untracked one, even if they are the same
        patterns.append("/.gitignore")
    lines = [users_own, _BEGIN, *(pattern.encode() for pattern in patterns), _END]
    new = b"\n".join(filter(None, lines)) + b"\n"
    if new != old:
        files.replace(path, new)


def was_private(results: Path) -> bool:
    """Whether our lines of the file were last written for a served competition."""
    path = results / ".gitignore"
    block = _OUR_BLOCK.search(path.read_bytes()) if path.is_file() else None
    return block is not None and _PRIVATE[0].encode() in block[0]
