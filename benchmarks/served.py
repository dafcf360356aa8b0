"""A server that can be killed, and a client that uploads as `curl` does."""

import json
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT
from harness.service.client import Client


class Uploader(Client):
    """A client that can also post a file."""

    def submit(self, name: str, content: bytes, **fields: str) -> Any:
        return self._send("POST", "entries", data=fields, files={"file": (name, content)})

    def organise(self, form: str, **fields: object) -> None:
        """Post one of the organiser's forms."""
        answer = self._http.post(f"{self.server}/organiser/{form}", data=fields)
        assert answer.is_redirect, answer.text


class Server:
    """`kernelrank serve` in a process that can be killed and started again, on the same port."""

    def __init__(self, module: str, folder: Path, *flags: str) -> None:
        self._module = module
        self._folder = folder
        self._flags = flags
        self.url = ":0"
        self.start()

    def start(self) -> None:
        command = self._command("serve", f"--port={self.url.rpartition(':')[2]}", *self._flags)
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        self.url = json.loads(self.process.stdout.readline())["url"]
        threading.Thread(target=self.process.stdout.read, daemon=True).start()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def invite(self, *arguments: str) -> list[str]:
        """The tokens that `kernelrank invite` gives."""
        lines = subprocess.check_output(self._command("invite", *arguments), cwd=ROOT).splitlines()
        return [json.loads(line)["token"] for line in lines]

    def page(self, path: str) -> bytes:
        with urllib.request.urlopen(f"{self.url}{path}") as response:
            return bytes(response.read())

    def _command(self, verb: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", self._module, verb, *arguments, f"--out={self._folder}", "--json"]
