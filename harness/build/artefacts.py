"""An entry's compiled files, kept under the hash of all that went into them."""

import dataclasses
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# A few MB each. An edit to a kernel adds two: its object, and the library.
_MOST_KEPT = 128


@dataclass(frozen=True)
class About:
    """What a compiler said and did, which is as true when its output comes from the cache."""

    log: str = ""
    headers: Sequence[str] = ()  # all that it read but the system's
    ptx: str = ""
    lowered: dict[str, int] = field(default_factory=dict)


class Artefacts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, key: str, base: Path, output: Path) -> About | None:
        """Copy a kept file to `output`, unless a header has changed. Those below `base` may have moved."""
        kept = self._folder / key
        try:
            stored = json.loads((kept / "about.json").read_bytes())
            about = About(**stored["about"])
            if stored["headers_hash"] != hash_of(base / header for header in about.headers):
                return None
            output.unlink(missing_ok=True)  # never write into a library that may be loaded
            shutil.copy(kept / "output", output)
            os.utime(kept)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return about

    def keep(self, key: str, base: Path, output: Path, about: About) -> None:
        """Whole or not at all, so that a build which is killed leaves nothing to trip over."""
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=self._folder))
        shutil.copy(output, draft / "output")
        headers_hash = hash_of(base / header for header in about.headers)
        stored = {"about": dataclasses.asdict(about), "headers_hash": headers_hash}
        (draft / "about.json").write_text(json.dumps(stored))
        shutil.rmtree(self._folder / key, ignore_errors=True)
        draft.rename(self._folder / key)

    def trim(self) -> None:
        for kept in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            shutil.rmtree(kept, ignore_errors=True)


def hash_of(parts: Iterable[str | Path]) -> str:
    """Of texts, and of the contents of files."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            hashlib.sha256(part.read_bytes() if isinstance(part, Path) else os.fsencode(part)).digest()
        )
    return digest.hexdigest()


def files_in(depfile: Path, folder: Path) -> list[Path]:
    """The prerequisites in a rule that a compiler wrote for make, while it ran in `folder`."""
    rule = depfile.read_text(errors="surrogateescape").replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\.|\S)+", rule)
    return [folder / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
