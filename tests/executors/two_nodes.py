"""Runs a command against a Ray cluster of two nodes, and kills one while it is judging.

It must be started in a network namespace of its own: Ray would otherwise probe outside addresses.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.support import wait_for

SET_FLAGS, UP_AND_RUNNING = 0x8914, 0x41


def main(scratch, way, command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": str(scratch)}
    os.environ |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
    # The nodes get the harness from the caller, or not at all.
    callers = dict(os.environ)
    os.environ.pop("PYTHONPATH", None)
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # as the guide advises for a head that takes clients
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for name in ("head", "other"):
            (scratch / name).mkdir()
            os.environ |= {"KERNELRANK_CACHE": str(scratch / name), "KERNELRANK_LOCKS": str(scratch / name)}
            client = {"ray_client_server_port": 10001} if name == "head" else {}
            node = cluster.add_node(
                num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, **client
            )
        address = cluster.address if way == "node" else "ray://127.0.0.1:10001"
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", 10001)) == 0)
        with subprocess.Popen([*command, f"--ray={address}"], env=callers) as batch:
            wait_for(lambda: batch.poll() is not None or any((scratch / "other").glob("*/stage/judging")))
            cluster.remove_node(node, allow_graceful=False)
        return batch.returncode
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    raise SystemExit(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
