"""A seat for each GPU of a Ray cluster. The harness, the tasks and the entries are all sent along."""

import functools
import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.errors import MachineError, UsageError
from harness.executors.executor import Places
from harness.executors.process import HostedJudge
from harness.formats.competition import Competition

_ADDRESS = re.compile(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})")
_CONNECT_LIMIT_S = 10


@contextmanager
def ray_cluster(address: str, device: str, competition: Competition) -> Iterator[Places]:
    if device.partition(":")[2] not in ("", "all"):
        raise UsageError(f"--device {device}: Ray hands out the GPUs; use cuda, and choose with --model")
    ray = _connect(address)
    try:
        if device == "auto":
            device = "cuda" if seats_on(ray.nodes(), "cuda") else "cpu"
        kind = device.partition(":")[0]
        if not seats_on(ray.nodes(), kind):
            raise UsageError(f"--ray {address}: no node there has a {'CPU' if kind == 'cpu' else 'GPU'}")

        def places() -> dict[str, Any]:
            seats = seats_on(ray.nodes(), kind).items()
            return {place: functools.partial(_Seat, ray, node, kind, competition) for place, node in seats}

        yield places
    except (ray.exceptions.RayError, ConnectionError) as error:
        raise MachineError(f"--ray {address}: {_gist(error)}") from None
    finally:
        ray.shutdown()


def seats_on(nodes: Sequence[Mapping[str, Any]], kind: str) -> dict[str, str]:
    """The node of each. On the CPU a node has one, since its cores would disturb each other."""
    seats: dict[str, str] = {}
    for node in (node for node in nodes if node["Alive"]):
        resources, name = node["Resources"], f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"
        count = resources.get("GPU", 0) if kind == "cuda" else min(1, resources.get("CPU", 0))
        seats |= {f"{name}, seat {number + 1}": node["NodeID"] for number in range(int(count))}
    return seats


def _connect(address: str) -> Any:
    """Never starts a cluster, as Ray would for some addresses."""
    found = _ADDRESS.fullmatch(address)
    if not (found or address == "auto"):
        raise UsageError(f"--ray {address}: give HOST:PORT, ray://HOST:PORT or auto")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UsageError("--ray needs Ray: run `pip install '.[ray]'` in kernelrank's folder") from None
    try:
        if found:  # Ray itself would try for many minutes
            socket.create_connection((found[1], int(found[2])), _CONNECT_LIMIT_S).close()
        package = {"py_modules": [str(Path(__file__).resolve().parents[1])], "excludes": ["__pycache__"]}
        ray.init(address, runtime_env=package, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise MachineError(f"--ray {address}: cannot join that cluster: {_gist(error)}") from None
    return ray


class _Actor:
    """On the node. An error of ours is returned, so that it arrives as it is."""

    def open(self, competition: Competition, kind: str) -> Any:
        try:
            self._judge = HostedJudge(competition, kind, [])
        except (UsageError, MachineError) as error:
            return error
        return self._judge.model

    def answers(self) -> bool:
        return self._judge.answers()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self._judge.call(method, *arguments)
        except (UsageError, MachineError) as error:
            return error


class _Seat:
    def __init__(self, ray: Any, node: str, kind: str, competition: Competition) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._ray = ray
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        options = {
            "num_cpus": int(kind == "cpu"),
            "num_gpus": int(kind == "cuda"),
            "scheduling_strategy": there,
        }
        self._actor = ray.remote(_Actor).options(**options).remote()
        self.kind = kind
        try:
            self.model: str = self._ask("open", competition, kind)
        except Exception:
            self.close()
            raise

    def answers(self) -> bool:
        with suppress(MachineError):
            return bool(self._ask("answers"))
        return False

    def call(self, method: str, *arguments: Any) -> Any:
        return self._ask("call", method, *arguments)

    def close(self) -> None:
        with suppress(Exception):  # it may be gone, and the cluster with it
            self._ray.kill(self._actor)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            reply = self._ray.get(getattr(self._actor, method).remote(*arguments))
        except self._ray.exceptions.ActorDiedError as error:
            raise MachineError(f"its node or its process died: {_gist(error)}") from None
        except self._ray.exceptions.RayError as error:
            raise MachineError(_gist(error)) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _gist(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:200] or type(error).__name__
