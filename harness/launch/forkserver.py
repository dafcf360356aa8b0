"""Starts the fork server. This imports no torch, so the server and the judge can import it in parallel."""

import os
import site
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from harness.common.errors import MachineError
from harness.common.machine import platform_problem
from harness.transport.channel import Channel, Message

# The only variables that a worker inherits: those that find Python's packages, compilers and libraries.
_INHERITED = (
    *("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "KERNELRANK_ALLOW_READ"),
    *("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "CC", "CXX", "MAX_JOBS"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_DEVICE_ORDER", "CUTLASS_PATH", "THUNDERKITTENS_ROOT"),
    *("TRITON_PTXAS_PATH", "TRITON_LIBCUDA_PATH", "KERNELRANK_FULL_HEADERS"),
)
_NICEST = 19


class ForkServer:
    """The judge's handle on the fork server, the process that workers are forked from."""

    def __init__(self, cores: Sequence[int] = ()) -> None:
        """Start the server. With `cores`, its workers keep to those, and give way to others there."""
        problem = platform_problem()
        if problem:
            raise MachineError(problem)
        self._lock = threading.Lock()
        self._cores = cores
        self._is_closed = False
        self._launch()

    def __enter__(self) -> "ForkServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def spawn(self, request: Message, descriptors: Sequence[int]) -> None:
        """Ask for a new worker, restarting the server first if it has died."""
        with self._lock:
            if self._is_closed:
                raise MachineError("the fork server has been closed")
            if self._process.poll() is not None:
                self._channel.close()
                self._launch()
            self._channel.send(request, descriptors)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._channel.close()
            self._process.kill()
            self._process.wait()

    def _launch(self) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # ninja lies beside the interpreter in a virtual environment that was never activated.
        environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        environment |= {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONUSERBASE": site.getuserbase()}
        self._channel, far = Channel.pair()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "harness.worker.forkserver", str(far.fileno())],
            cwd=Path(__file__).resolve().parents[2],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[far.fileno()],
            start_new_session=True,  # Ctrl-C goes to the judge alone, which ends the rest in order
        )
        far.close()
        if self._cores:
            os.sched_setaffinity(self._process.pid, self._cores)
            os.setpriority(os.PRIO_PROCESS, self._process.pid, _NICEST)
