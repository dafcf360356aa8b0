"""The headers of `load_inline`'s bindings, precompiled once for all entries.

Most entries' host files only declare functions and bind them, and so get the same stand-ins for torch's
headers. Those are kept in a folder that entries can read, but only a worker with no entry can write. gcc
itself decides whether a precompiled header suits a command's flags, and reads the text if none does.
"""

import functools
import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from harness.builds import toolkit
from harness.builds.artefacts import hash_of, read_ahead
from harness.builds.commands import Commands
from harness.builds.inputs import SLIM_SUFFIX, headers_in
from harness.builds.slim_headers import flags_for, write_headers

_HEADER = "torch/extension.h"
_RECORD = "headers.json"
# torch gives no flag for optimisation, and many entries add one.
_LEVELS = ("-O0", "-O3")


class Bindings:
    """The shared folder for one set of stand-ins, with this compiler and this torch."""

    def __init__(self, shared: Path, compiler: str, stand_ins: Mapping[str, str]) -> None:
        toolchain = [
            toolkit.version_of(compiler),
            torch.__version__,
            str(toolkit.torch_include()),
            sys.version,
        ]
        digest = hashlib.sha256(json.dumps([stand_ins, toolchain]).encode()).hexdigest()
        self.folder = shared / f"{digest[:16]}{SLIM_SUFFIX}"
        self._stand_ins = stand_ins
        self._precompiled = self.folder / f"{_HEADER}.gch"
        self._record = self.folder / _RECORD

    def precompiled_headers(self) -> list[str]:
        """The headers that are precompiled. Empty if there are none, or if one has changed since."""
        try:
            stored = json.loads(self._record.read_bytes())
            is_current = stored["hash"] == hash_of(map(Path, stored["headers"]))
        except (OSError, ValueError):
            return []
        return stored["headers"] if is_current else []

    def precompile(self, commands: Commands, command: Sequence[str]) -> None:
        """Precompile them with this compiler and flags, in place of any that another toolchain has left."""
        if self.precompiled_headers():
            return
        for other in self.folder.parent.iterdir():
            shutil.rmtree(other)
        write_headers(self.folder, self._stand_ins)
        draft = Path(tempfile.mkdtemp(dir=self.folder))
        compiler, *flags = command
        header = [compiler, *flags_for(self.folder), *flags, "-x", "c++-header", str(self.folder / _HEADER)]
        depfiles = {level: self.folder / f"{level}.d" for level in _LEVELS}
        jobs = [
            [*header, level, "-MD", "-MF", str(depfile), "-o", str(draft / level)]
            for level, depfile in depfiles.items()
        ]
        commands.together([functools.partial(commands.run, job) for job in jobs])
        draft.rename(self._precompiled)
        headers = sorted({file for depfile in depfiles.values() for file in headers_in(depfile, self.folder)})
        self._record.write_text(json.dumps({"headers": headers, "hash": hash_of(map(Path, headers))}))


def read_shared_headers(shared: Path) -> None:
    """Read the precompiled headers ahead. They are most of those that a look-up in the cache has to check."""
    for record in shared.glob(f"*/{_RECORD}"):
        with suppress(OSError, ValueError):
            read_ahead(json.loads(record.read_bytes())["headers"])
