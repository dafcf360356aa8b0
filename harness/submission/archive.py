"""Unpacking an entry that came as a zip."""

import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from harness.common.text import some
from harness.model.bundle import MAIN
from harness.submission.helpers import is_entry
from harness.submission.source import Unreadable

_MOST_MEMBERS = 2000
_MOST_BYTES = 32 << 20


def is_zip(file: Path) -> bool:
    return file.suffix.lower() == ".zip"


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack an archive into an empty folder, and return the entry's main file. Raises Unreadable."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            unpacked_bytes = sum(member.file_size for member in members)
            if len(members) > _MOST_MEMBERS or unpacked_bytes > _MOST_BYTES:
                raise Unreadable(f"the zip is over the limit of {_MOST_MEMBERS:,} files or 32 MB unpacked")
            # Every path is checked before any file is written.
            paths = [folder / _path_of(member) for member in members]
            for member, path in zip(members, paths, strict=True):
                is_folder = member.filename.endswith(("/", "\\"))
                if not is_folder:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(opened.read(member))
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise Unreadable(f"the zip cannot be unpacked: {getattr(error, 'strerror', None) or error}") from None
    return _main_file(folder)


def _path_of(member: zipfile.ZipInfo) -> PurePosixPath:
    path = PurePosixPath(member.filename.replace("\\", "/"))  # as Windows PowerShell writes them
    is_link = stat.S_ISLNK(member.external_attr >> 16)
    if is_link or path.is_absolute() or ".." in path.parts:
        raise Unreadable(f"the zip has a link, or a path that leaves its folder: {member.filename!r:.100}")
    return path


def _main_file(folder: Path) -> Path:
    """Find the topmost submission.py, or else the one file that defines `custom_kernel`."""
    # macOS adds a folder __MACOSX, and files that begin with a dot.
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "__")) for part in file.relative_to(folder).parts)
    ]
    mains = [file for file in files if file.name == MAIN]
    if mains:
        least_depth = min(len(file.parts) for file in mains)
        found = [file for file in mains if len(file.parts) == least_depth]
    else:
        found = [file for file in files if file.suffix in (".py", ".txt") and is_entry(file)]
    if not found:
        raise Unreadable(f"the zip has no {MAIN}, and no file that defines `custom_kernel` or `ModelNew`")
    if len(found) > 1:
        names = some([str(file.relative_to(folder)) for file in found])
        raise Unreadable(f"the zip holds several entries ({names}); unpack it to judge them all")
    return found[0]
