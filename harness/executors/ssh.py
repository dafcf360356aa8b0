"""A judge on another machine, through the user's own `ssh`. The harness and the tasks are sent along.

Pickles cross this link, so that machine is trusted as far as this one. Entries there never reach the link.
"""

import functools
import io
import os
import shlex
import subprocess
import tempfile
import threading
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from harness.common.errors import JudgeLost, MachineError, UsageError
from harness.executors import ssh_main
from harness.executors.executor import JudgeStarters
from harness.executors.process import ConnectedJudge
from harness.model.competition import Competition

_PACKAGE = Path(__file__).resolve().parents[1]
_PYTHON_VARIABLE = "KERNELRANK_SSH_PYTHON"
# The Python of a kernelrank that is installed there, if there is one.
_FIND_PYTHON = r"""p=$(command -v kernelrank) && p=$(sed -n '1s/^#!\(.*python[0-9.]*\)$/\1/p' "$p")"""
_READY = b"kernelrank is ready\n"
# It reads the harness as a zip, in the framing of multiprocessing's connections, and then serves from that.
_BOOT = f"""
import io, os, sys, tempfile, zipfile
from multiprocessing.connection import Connection
os.write(1, {_READY!r})
code = Connection(os.dup(0), writable=False).recv_bytes()
folder = tempfile.mkdtemp(prefix="kernelrank-")
zipfile.ZipFile(io.BytesIO(code)).extractall(folder)
sys.path[:] = [folder, *filter(None, sys.path)]
from harness.executors.ssh_main import relay
relay(folder)
"""
_SSH_OPTIONS = ("-T", "-o", "ServerAliveInterval=15", "-o", "ConnectTimeout=20")


def over_ssh(host: str, device: str, competition: Competition, hidden: Sequence[Path]) -> JudgeStarters:
    """The one place on a host."""
    if device == "cuda:all":
        raise UsageError("--ssh judges on one device; choose it with --device cuda:N")
    starters = {host: functools.partial(SshJudge, host, competition, device, hidden)}
    return lambda: starters


class SshJudge(ConnectedJudge):
    """Starts a judge on a host, and sends it requests. It ends there when the connection does."""

    def __init__(self, host: str, competition: Competition, device: str, hidden: Sequence[Path]) -> None:
        self._host = host
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, far = Pipe()
        try:
            self._process = subprocess.Popen(
                ["ssh", *_SSH_OPTIONS, "--", host, _remote_command()],
                stdin=far.fileno(),
                stdout=far.fileno(),
                stderr=self._errors,
            )
        except OSError as error:
            raise UsageError(f"--ssh needs the program ssh: {error.strerror}") from None
        finally:
            far.close()
        try:
            self._await_python()
            self._connection.send_bytes(_zipped_harness())
            threading.Thread(target=self._beat, daemon=True).start()
            self._start(competition, device, hidden)
        except (EOFError, OSError, JudgeLost):
            self.close()
            raise MachineError(self._why_ended()) from None

    def close(self) -> None:
        self._closed.set()
        super().close()

    def _await_python(self) -> None:
        """Skip whatever the login shell prints."""
        seen = b""
        while not seen.endswith(_READY):
            more = os.read(self._connection.fileno(), 4096)
            if not more:
                raise EOFError
            seen = seen[-len(_READY) :] + more

    def _beat(self) -> None:
        with suppress(OSError):
            while not self._closed.wait(ssh_main.BEAT_S):
                self._send(None)

    def _send(self, message: Any) -> None:
        with self._sending:
            self._connection.send_bytes(ssh_main.pickled(message))

    def _why_ended(self) -> str:
        status = self._process.wait()
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"--ssh {self._host}: {last_line or f'ssh ended with status {status}'}"
        if "No module named" in last_line:
            return f"{cause}. Install kernelrank there, or name a Python that has it in {_PYTHON_VARIABLE}"
        return cause


def _remote_command() -> str:
    """The command for the login shell there."""
    named = os.environ.get(_PYTHON_VARIABLE)
    python = named or '"${p:-python3}"'
    script = f"{_FIND_PYTHON}; exec {python} -c {shlex.quote(f'exec({_BOOT!r})')}"
    return f"sh -c {shlex.quote(script)}"


@functools.cache
def _zipped_harness() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_PACKAGE.rglob("*")):
            if file.is_file() and not {"__pycache__", "bundled"} & set(file.relative_to(_PACKAGE).parts):
                archive.write(file, file.relative_to(_PACKAGE.parent))
    return content.getvalue()
