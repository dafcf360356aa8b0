"""A judge for each GPU of a Ray cluster. The harness, the tasks and the entries are all sent along."""

import functools
import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.common.errors import MachineError, UsageError
from harness.executors.build_host import BuildHost, OpenHost
from harness.executors.cluster_actors import NodeActor, RayBuildHost, RayJudge, actor_for_judges, gist
from harness.executors.executor import JudgeStarters
from harness.model.competition import Competition
from harness.model.events import Listener
from harness.model.job import Devices

_ADDRESS = re.compile(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})")
_CONNECT_LIMIT_S = 10


@contextmanager
def ray_cluster(
    address: str, devices: Devices, competition: Competition, hidden: Sequence[Path], listener: Listener
) -> Iterator[tuple[JudgeStarters, OpenHost]]:
    """Join a cluster. Yields the functions that start judges on its devices, and builds on its nodes."""
    device = devices.name
    names_one_gpu = device.partition(":")[2] not in ("", "all")
    if names_one_gpu:
        raise UsageError(f"--device {device}: Ray hands out the GPUs; use cuda, and choose with --model")
    ray = _connect(address)
    try:
        if device == "auto":
            device = "cuda" if places_on(ray.nodes(), "cuda") else "cpu"
        kind = device.partition(":")[0]
        resource = "GPU" if kind == "cuda" else "CPU"
        if not places_on(ray.nodes(), kind):
            raise UsageError(f"--ray {address}: no node there has a {resource}")
        if ray.available_resources().get(resource, 0) < 1:
            listener(f"Other jobs hold every {resource} of the cluster; waiting for one. Ctrl-C gives up.")
        actors: dict[str, NodeActor] = {}  # by place

        def starters() -> dict[str, Any]:
            places = places_on(ray.nodes(), kind)
            for place in places.keys() - actors.keys():
                actors[place] = actor_for_judges(ray, places[place], kind)
            return {
                place: functools.partial(RayJudge, actors[place], kind, competition, hidden)
                for place in places
            }

        yield starters, functools.partial(_open_build_host, ray, competition, hidden, devices.builds_at_once)
    except (ray.exceptions.RayError, ConnectionError) as error:
        raise MachineError(f"--ray {address}: {gist(error)}") from None
    finally:
        ray.shutdown()


def places_on(nodes: Sequence[Mapping[str, Any]], kind: str) -> dict[str, str]:
    """Map each place's name to its node's id. A node has a place for each GPU, or one for all its CPUs."""
    places: dict[str, str] = {}
    for node in nodes:
        if not node["Alive"]:
            continue
        resources = node["Resources"]
        name = f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"
        count = resources.get("GPU", 0) if kind == "cuda" else min(1, resources.get("CPU", 0))
        for number in range(1, int(count) + 1):
            places[f"{name}, device {number}"] = node["NodeID"]
    return places


def _connect(address: str) -> Any:
    """Join a running cluster. It never starts one, as Ray would for some addresses."""
    found = _ADDRESS.fullmatch(address)
    if not (found or address == "auto"):
        raise UsageError(f"--ray {address}: give HOST:PORT, ray://HOST:PORT or auto")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.util.scheduling_strategies
    except ImportError:
        raise UsageError("--ray needs Ray: run `pip install '.[ray]'` in kernelrank's folder") from None
    try:
        if found:  # Ray itself would try for many minutes
            socket.create_connection((found[1], int(found[2])), _CONNECT_LIMIT_S).close()
        package = {"py_modules": [str(Path(__file__).resolve().parents[1])], "excludes": ["__pycache__"]}
        ray.init(address, runtime_env=package, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        message = f"--ray {address}: cannot join that cluster: {gist(error).rstrip('.')}"
        if not address.startswith("ray://"):
            message += ". From a machine that is not a node, use ray://HOST:10001"
        raise MachineError(message) from None
    return ray


def _open_build_host(
    ray: Any,
    competition: Competition,
    hidden: Sequence[Path],
    at_once: int | None,
    node: str,
    gpu_judges: int,
) -> BuildHost | None:
    """Build ahead only on a node with cores to spare. Elsewhere, judges would wait for the builds."""
    if not gpu_judges or at_once == 1:
        return None
    # Judges may yet start on its other GPUs, once other jobs have left them.
    gpus = [*places_on(ray.nodes(), "cuda").values()].count(node)
    with suppress(MachineError, OSError):
        host = RayBuildHost(ray, node, competition, hidden, at_once, gpus)
        if host.leaves_cores:
            return host
        host.close()
    return None
