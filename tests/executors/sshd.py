"""An sshd of the tests' own on loopback, and an `ssh` that knows it as `gpu-box`."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import wait_for

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running_sshd(folder):
    """Gives the server's process, and the variables with which a client reaches it."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "tmp").mkdir()
    passed = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("KERNELRANK_")]
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        SetEnv TMPDIR={folder}/tmp {" ".join(passed)}
    """)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(f"""
        HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        IdentityFile {folder}/user
        UserKnownHostsFile {folder}/known_hosts
        BatchMode yes
    """)
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n')
    (folder / "ssh").chmod(0o755)
    with suppress(OSError):  # root's sshd insists on it
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([SSHD, "-D", "-E", folder / "log", "-f", folder / "sshd_config"]) as process:
        try:
            wait_for(lambda: (folder / "log").exists() and "listening" in (folder / "log").read_text(), 20)
            yield process, {"PATH": f"{folder}:{os.environ['PATH']}", "KERNELRANK_SSH_PYTHON": sys.executable}
        finally:
            process.terminate()
