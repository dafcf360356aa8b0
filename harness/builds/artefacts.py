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
_RANDOM_NAME = re.compile(r"\btmp[a-z0-9_]{8}\b")  # as `tempfile` makes them


@dataclass(frozen=True)
class About:
    """What a compiler said and did, which is as true when its output comes from the cache."""

    log: str = ""
    headers: Sequence[str] = ()  # all that it read but the system's
    ptx: str = ""
    lowered: dict[str, int] = field(default_factory=dict)


class Key:
    """Names what a command makes, wherever its files lie: entries write them to temporary folders."""

    def __init__(self, command: Sequence[str], folders: Sequence[Path], others: Iterable[str | Path]) -> None:
        line = " ".join(command)
        self._movable = [*map(str, folders), *dict.fromkeys(_RANDOM_NAME.findall(line))]
        self.name = _hash([*map(self.portable, command), *others])

    def portable(self, text: str) -> str:
        for number, name in enumerate(self._movable):
            text = text.replace(name, f"\0{number}\0")
        return text

    def local(self, text: str) -> Path:
        return Path(re.sub(r"\0(\d+)\0", lambda found: self._movable[int(found[1])], text))


class Artefacts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, key: Key, output: Path) -> About | None:
        """Copy a kept file to `output`, unless a header has changed."""
        kept = self._folder / key.name
        try:
            stored = json.loads((kept / "about.json").read_bytes())
            about = About(**stored["about"])
            if stored["headers_hash"] != _hash(map(key.local, about.headers)):
                return None
            output.unlink(missing_ok=True)  # never write into a library that may be loaded
            shutil.copy(kept / "output", output)
            os.utime(kept)
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return about

    def keep(self, key: Key, output: Path, about: About) -> None:
        """Whole or not at all, so that a build which is killed leaves nothing to trip over."""
        draft = Path(tempfile.mkdtemp(dir=self._folder))
        shutil.copy(output, draft / "output")
        portable = dataclasses.replace(about, headers=[*map(key.portable, about.headers)])
        stored = {"about": dataclasses.asdict(portable), "headers_hash": _hash(map(Path, about.headers))}
        (draft / "about.json").write_text(json.dumps(stored))
        shutil.rmtree(self._folder / key.name, ignore_errors=True)
        draft.rename(self._folder / key.name)

    def trim(self) -> None:
        for kept in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            shutil.rmtree(kept, ignore_errors=True)


def _hash(parts: Iterable[str | Path]) -> str:
    """Of texts, and of the contents of files."""
    digest = hashlib.sha256()
    for part in parts:
        content = part.read_bytes() if isinstance(part, Path) else os.fsencode(part)
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()
