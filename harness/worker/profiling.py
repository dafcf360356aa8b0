"""A worker that makes its own inputs and calls an entry for a profiler or a sanitizer to watch."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from harness.device.base import Device
from harness.formats.generating import generate
from harness.model.task import Shape, shape_label
from harness.profiling.trace import CALL_MARK, CALLS
from harness.transport.tree import flatten

# Longer than the host takes to queue most calls, though the profiler slows it.
_DELAY_US = 3000


class ProfiledCalls:
    def __init__(self, device: Device) -> None:
        self._device = device
        if device.kind == "cuda":
            torch.cuda.set_device(device.torch_device)
        # Kept alive, so that no pointer that an entry has cached is used twice.
        self._inputs: dict[str, Any] = {}

    def make_inputs(self, shapes: Sequence[Shape]) -> None:
        """Before the entry is loaded, so that a failure here is not taken for its own."""
        generator = importlib.import_module("reference").generate_input
        for shape in shapes:
            self._inputs[shape_label(shape)] = generate(
                generator, shape, seed=0, device=self._device.torch_device
            )

    def call(self, kernel: Callable[[Any], Any], shape: Shape, marked: bool) -> None:
        """Nsight Compute looks only at a call that is `marked`."""
        data = self._data(shape)
        self._device.synchronize()
        with torch.cuda.profiler.profile() if marked else nullcontext():
            kernel(data)
            self._device.synchronize()

    def trace(self, kernel: Callable[[Any], Any], shapes: Sequence[Shape], file: str) -> None:
        """Calls as the judge times them: queued ahead, and from a cold cache."""
        stopwatch = self._device.start()
        activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (self._device.kind == "cuda")]

        def one_call(shape: Shape) -> None:
            data = self._data(shape)

            def call() -> None:
                with record_function(f"{CALL_MARK} {shape_label(shape)}"):
                    kernel(data)

            stopwatch.time(call, lambda _: None, _DELAY_US)

        with profile(activities=activities, acc_events=True) as profiler:
            for shape in shapes:
                for _ in range(CALLS):
                    one_call(shape)
        profiler.export_chrome_trace(file)

    def _data(self, shape: Shape) -> Any:
        data = self._inputs[shape_label(shape)]
        torch.autograd.graph.increment_version(flatten(data)[1])
        return data
