"""The worker's loop: one request from the judge, one reply. It sees no seed and no expected output."""

import dataclasses
import faulthandler
import importlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from harness.compat import marks
from harness.compat.extensions import ExtensionBuilds
from harness.compat.scaled_mm import ScaledMmEmulation
from harness.device.select import select_device
from harness.text import shorten
from harness.transport.channel import Channel, Message
from harness.transport.layout import Layout
from harness.verdict import Failure, Verdict
from harness.worker.faults import explain
from harness.worker.slots import Slots

# Escaped as JSON, even this many astral characters fit one message.
_REASON_LIMIT = 6000


def serve(request: Message, channel: Channel) -> None:
    os.environ.update(request["environment"])
    os.chdir(request["folder"])
    tempfile.tempdir = None  # forget the server's
    sys.path[0] = request["folder"]
    sys.argv[:] = ["submission.py"]
    # A copy of the descriptor, since entries replace sys.stderr.
    stacks = os.dup(2)
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stacks, all_threads=False)
    Worker(channel).run()


class Worker:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._emulated: set[str] = set()
        self._builds: ExtensionBuilds | None = None
        self._mappings = ExitStack()
        # Every shape's tensors stay alive, so no pointer or `id` that an entry has cached is used twice.
        self._slots: list[Slots] = []

    def run(self) -> None:
        steps: dict[str, Callable[..., Message]] = {
            "start": self.start,
            "load": self.load,
            "bind": self.bind,
            "call": self.call,
        }
        while True:
            request, self._descriptors = self._channel.receive_with_descriptors()
            if request is None:
                return
            try:
                reply = steps[request["step"]](**request["arguments"])
            except BaseException as error:
                failure = explain(error, request["step"], self._builds)
                reply = {"verdict": failure.verdict.value, "reason": shorten(failure.reason, _REASON_LIMIT)}
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):  # these may be the entry's own objects by now
                    stream.flush()
            self._channel.send(reply | {"number": request["number"], "emulated": sorted(self._emulated)})

    def start(self, kind: str) -> Message:
        self._device = select_device(kind)
        self._stopwatch = self._device.start()
        capability = self._device.capability
        self._builds = ExtensionBuilds(
            capability, lambda: self._emulated.add(marks.RETARGET), self._compiling
        )
        if capability is None or capability < (10, 0):
            self._scaled_mm = ScaledMmEmulation(
                self._device.torch_device, lambda: self._emulated.add(marks.SCALED_MM)
            )
        return {}

    def load(self) -> Message:
        kernel = getattr(importlib.import_module("submission"), "custom_kernel", None)
        if kernel is None:
            raise Failure(Verdict.BUILD_ERROR, "the file does not define `custom_kernel(data)`")
        if not callable(kernel):
            raise Failure(
                Verdict.BUILD_ERROR, f"`custom_kernel` is a {type(kernel).__name__}, not a function"
            )
        self._kernel: Callable[[Any], Any] = kernel
        return {}

    def bind(self, layout: dict[str, Any], block_bytes: dict[str, int]) -> Message:
        blocks = {}
        with torch.inference_mode(False):  # an inference tensor has no version to bump
            for (kind, nbytes), descriptor in zip(block_bytes.items(), self._descriptors, strict=True):
                blocks[kind] = self._mappings.enter_context(self._device.memory[kind].map(descriptor, nbytes))
                os.close(descriptor)
        self._slots.append(Slots(Layout.from_json(layout), blocks))
        return {}

    def call(self, slot: int, delay_us: float) -> Message:
        kernel, tensors = self._kernel, self._slots[-1].refreshed(slot)
        data = tensors.data
        return dataclasses.asdict(self._stopwatch.time(lambda: kernel(data), tensors.copy_out, delay_us))

    @contextmanager
    def _compiling(self, name: str) -> Iterator[None]:
        """Let other runs have the device while a compiler works."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._channel.send({"compiling": name})
        try:
            yield
        finally:
            self._channel.send({"compiled": name})
            self._channel.receive()
