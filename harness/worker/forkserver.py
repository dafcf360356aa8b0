"""The fork server. It imports torch once and never touches CUDA, so a worker is ready in a moment.

Run as a program, with the descriptor of its channel as the one argument.
"""

import os
import signal
import sys
import traceback
import warnings

from harness.common.imports import importing_torch
from harness.model.sandbox_layers import NAMESPACES
from harness.sandbox import namespaces
from harness.sandbox.needed import installed_elsewhere
from harness.transport.channel import Channel


def main() -> None:
    channel = Channel(int(sys.argv.pop()))
    has_namespaces = namespaces.available()
    # Importing the extension builder asks whether CUDA is there. Asked through the driver, that would
    # leave every forked child unable to use it.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    with importing_torch():
        import harness.formats.slow_draws  # noqa: F401 (KernelBench's problems would each import it)
        from harness.worker.supervisor import supervise

    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    installed_elsewhere()
    # Native libraries start idle threads at import, which Python 3.12 warns of at each fork.
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for supervisors
    while True:
        request, descriptors = channel.receive_with_descriptors()
        if request is None:
            os._exit(0)
        request["layers"] = [layer for layer in request["layers"] if has_namespaces or layer != NAMESPACES]
        if os.fork() == 0:
            try:
                channel.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                supervise(request, *descriptors)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main()
