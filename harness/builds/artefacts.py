"""An entry's compiled files, cached under the hash of everything that went into them."""

import dataclasses
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A few MB each. An edit to a kernel adds two: its object, and the library.
_MAX_CACHED_FILES = 128
_RANDOM_NAME = re.compile(r"\btmp[a-z0-9_]{8}\b")  # as `tempfile` makes them
_DEFINES_MACRO = re.compile(r"(.*[=, ])?(-D|--define-macro)|\w+=")
_read_ahead: dict[str, bytes] = {}  # the digests of headers, by their paths


@dataclass(frozen=True)
class About:
    """A compiler's messages, inputs and PTX, cached with its output so that a cache hit reports them too."""

    log: str = ""
    headers: Sequence[str] = ()  # every header that it read, except the stand-ins for torch's
    ptx: str = ""
    lowered: dict[str, int] = field(default_factory=dict)
    # With tensor cores in software: each instruction that may report a fault, and its lines in `source`.
    sites: dict[str, tuple[str, list[int]]] = field(default_factory=dict)
    source: str = ""
    dynamic_shared_bytes: int = 0  # where the compiler decides them, as Triton does
    obstacle: list[Any] | None = (
        None  # as JSON: the feature that this GPU lacks, if there is no output for that
    )
    error: str = ""  # what the compiler said, if the source does not compile


class Key:
    """The cache key of a command's output.

    It ignores where the files are, because entries write their sources to temporary folders.
    """

    def __init__(self, command: Sequence[str], folders: Sequence[Path], others: Iterable[str | Path]) -> None:
        line = " ".join(command)
        self._variable_paths = [*map(str, folders), *dict.fromkeys(_RANDOM_NAME.findall(line))]
        # A macro's value ends up in the code, as an extension's name does.
        arguments = [it if _DEFINES_MACRO.match(it) else self.portable(it) for it in command]
        self.name = hash_of([*arguments, *others])

    def portable(self, text: str) -> str:
        """Replace the folders and temporary names in `text` with numbered placeholders."""
        for number, name in enumerate(self._variable_paths):
            text = text.replace(name, f"\0{number}\0")
        return text

    def local(self, text: str) -> str:
        """Undo `portable`, using this build's folders and temporary names."""
        return re.sub(r"\0(\d+)\0", lambda found: self._variable_paths[int(found[1])], text)


class Artefacts:
    """One entry's cache of object files and libraries."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, key: Key, output: Path) -> About | None:
        """Copy a cached file to `output`. Return None if there is none, or if a header has changed."""
        cached = self._folder / key.name
        try:
            stored = json.loads((cached / "about.json").read_bytes())
            about = About(**stored["about"])
            if stored["headers_hash"] != _hash_of_headers(map(key.local, about.headers)):
                return None
            output.unlink(missing_ok=True)  # never write into a library that may be loaded
            shutil.copy(cached / "output", output)
            os.utime(cached, (time.time(),) * 2)  # the sandbox may refuse a plain touch
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return dataclasses.replace(about, error=key.local(about.error))

    def keep(self, key: Key, output: Path, about: About) -> None:
        """Add `output` to the cache atomically, so that a killed build leaves no partial result."""
        draft = Path(tempfile.mkdtemp(dir=self._folder))
        shutil.copy(output, draft / "output")
        headers = [*map(key.portable, about.headers)]
        portable = dataclasses.replace(about, headers=headers, error=key.portable(about.error))
        stored = {"about": dataclasses.asdict(portable), "headers_hash": hash_of(map(Path, about.headers))}
        (draft / "about.json").write_text(json.dumps(stored))
        shutil.rmtree(self._folder / key.name, ignore_errors=True)
        draft.rename(self._folder / key.name)

    def trim(self) -> None:
        """Remove the least recently used files beyond the limit."""
        for cached in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-_MAX_CACHED_FILES]:
            shutil.rmtree(cached, ignore_errors=True)


def hash_of(parts: Iterable[str | Path]) -> str:
    """Hash strings and the contents of files together."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(_digest(part))
    return digest.hexdigest()


def read_ahead(headers: Iterable[str]) -> None:
    """Have this run's look-ups take headers as they are now. They must be ones that no entry can write."""
    _read_ahead.update({header: _digest(Path(header)) for header in headers})


def _hash_of_headers(headers: Iterable[str]) -> str:
    """What `hash_of` gives for these files."""
    digests = (_read_ahead.get(header) or _digest(Path(header)) for header in headers)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _digest(part: str | Path) -> bytes:
    return hashlib.sha256(part.read_bytes() if isinstance(part, Path) else os.fsencode(part)).digest()
