"""The flags that several verbs have."""

from argparse import ArgumentParser

from harness.cli import values
from harness.model.job import MODES
from harness.model.task import BASELINES


def add_device(verb: ArgumentParser, many: bool = False) -> None:
    if many:
        parse = values.devices
        choices = "cuda, cuda:N or cuda:all"
    else:
        parse = values.device
        choices = "cuda or cuda:N"
    verb.add_argument("--device", type=parse, default="auto", help=f"auto (default), cpu, {choices}")
    add_ssh(verb)


def add_ssh(verb: ArgumentParser, meaning: str = "judge there, and keep the results here") -> None:
    verb.add_argument("--ssh", type=values.host, metavar="HOST", help=meaning)


def add_server(verb: ArgumentParser, meaning: str) -> None:
    verb.add_argument("--server", metavar="URL", help=meaning)
    verb.add_argument("--token", help="for --server (default: $KERNELRANK_TOKEN)")


def add_identity(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--task",
        help="a name, or a problem's path (default: by the entry's folder or #!POPCORN line)",
    )
    verb.add_argument("--author", help="default: the folder in submissions/<task>/<author>/, else none")


def add_selection(verb: ArgumentParser) -> None:
    verb.add_argument("--task", help="the entry's task, if several have one of that name")
    verb.add_argument("--author", help="its author, likewise")


def add_shape(verb: ArgumentParser, meaning: str) -> None:
    verb.add_argument(
        "--shape", metavar="m=M,k=K", help=f"{meaning}. Sizes left out are those of the first benchmark"
    )


def add_limit(verb: ArgumentParser, flag: str, covers: str) -> None:
    verb.add_argument(
        flag, type=values.seconds, metavar="SECONDS", help=f"for {covers} (default: the task's)"
    )


def add_mode(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--mode",
        choices=MODES,
        default="leaderboard",
        help="test only checks; benchmark also times; leaderboard (default) also ranks",
    )


def add_grading(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--baseline",
        choices=BASELINES,
        default="eager",
        help="what a speed-up is over: eager PyTorch (default), or torch.compile",
    )
    verb.add_argument(
        "--original",
        action="store_true",
        help="check by the problem's own values and tolerance, and nothing more; never ranked",
    )
    verb.add_argument(
        "--min-own-share",
        type=values.share,
        metavar="SHARE",
        help="the least share of GPU time in kernels that the entry built, such as 0.5 or 50%%",
    )


def add_cluster(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--ray", metavar="ADDRESS", help="judge on a Ray cluster: HOST:PORT, ray://HOST:PORT or auto"
    )
    verb.add_argument(
        "--model", help="with --ray or cuda:all, only devices with this in their name, such as H100"
    )


def add_batch(verb: ArgumentParser) -> None:
    add_judging(verb, many=True)
    add_cluster(verb)
    verb.add_argument(
        "--jobs",
        type=values.count,
        metavar="N",
        help="entries to build side by side (default: one for two cores)",
    )


def add_judging(verb: ArgumentParser, many: bool = False) -> None:
    add_device(verb, many)
    add_limit(verb, "--timeout", "all of an entry's calls")
    add_building(verb)


def add_building(verb: ArgumentParser) -> None:
    add_limit(verb, "--build-timeout", "importing and compiling it")
    verb.add_argument(
        "--no-emulation",
        action="store_true",
        help="rewrite and emulate nothing that was meant for another GPU",
    )
    sandbox = verb.add_mutually_exclusive_group()
    sandbox.add_argument("--require-sandbox", action="store_true", help="refuse to run if a layer is missing")
    sandbox.add_argument(
        "--no-sandbox", action="store_true", help="do not confine entries; only for your own"
    )
