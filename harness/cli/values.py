"""The values that flags take."""

import argparse
import math
import os
import re
from contextlib import suppress
from pathlib import Path

from harness.compat.targets import Target
from harness.model.job import DEVICES, HOSTS, LONGEST_LIMIT_S


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def port(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text) and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535, or 0 for any that is free")
    return int(text)


def url(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?/?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an address with no path, such as https://example.org"
        )
    return text.rstrip("/")


def host(text: str) -> str:
    if not HOSTS.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a host as ssh takes it, such as me@gpu-box")
    return text


def device(text: str) -> str:
    if not DEVICES.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not auto, cpu, cuda or cuda:N")
    return text


def devices(text: str) -> str:
    return text if text == "cuda:all" else device(text)


def target(text: str) -> Target:
    name = f"sm_{text.removeprefix('sm_').replace('.', '')}"
    for found in Target.named_in(name):
        if str(found) == name and found.runs_on(found):
            return found
    raise argparse.ArgumentTypeError(f"{text!r} is not a GPU target such as sm_100a, sm_90a or sm_89")


def constant(text: str) -> tuple[str, list[str]]:
    name, _, listed = (part.strip() for part in text.partition("="))
    given = [value.strip() for value in listed.rstrip(", ").split(",")]
    if not (
        re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        and all(re.fullmatch(r"[\w.+-]+", it, re.ASCII) for it in given)
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name with numbers or words, as in TILE=32,64")
    return name, [*dict.fromkeys(given)]


def share(text: str) -> float:
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if text.endswith("%"):
            number /= 100
        if 0 <= number <= 1:
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 1, such as 0.5 or 50%")


def seconds(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above zero")
    return min(number, LONGEST_LIMIT_S)
