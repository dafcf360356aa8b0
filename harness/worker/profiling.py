"""A worker that makes its own inputs and calls an entry for a profiler or a sanitizer to watch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from harness.device.base import Device
from harness.formats.generating import generate
from harness.model.task import Shape, shape_label
from harness.transport.paths import walk
from harness.worker.task_module import task_reference

# Longer than the host takes to queue most calls, though the profiler slows it.
_DELAY_US = 3000


class ProfiledCalls:
    """Generates inputs and calls an entry on them, for profiling."""

    def __init__(self, device: Device) -> None:
        self._device = device
        if device.traits.is_gpu:
            torch.cuda.set_device(device.torch_device)
        # Kept alive, so that no pointer that an entry has cached is used twice.
        self._inputs: dict[str, Any] = {}

    def make_inputs(self, shapes: Sequence[Shape]) -> None:
        """Generate each shape's inputs.

        Call it before the entry is loaded, so that a failure here is not blamed on the entry.
        """
        generator = task_reference().generate_input
        device = self._device.torch_device
        for shape in shapes:
            self._inputs[shape_label(shape)] = generate(generator, shape, seed=0, device=device)

    def call(self, kernel: Callable[[Any], Any], shape: Shape, marked: bool) -> None:
        """Call the entry once. Nsight Compute looks only at a call that is `marked`."""
        data = self._data(shape)
        self._device.synchronize()
        with ExitStack() as marks:
            if marked:
                marks.enter_context(torch.cuda.profiler.profile())
                # GPU MODE's runner asks ncu for a range of this name.
                marks.enter_context(torch.cuda.nvtx.range("custom_kernel"))
            kernel(data)
            self._device.synchronize()

    def trace(
        self, kernel: Callable[[Any], Any], shapes: Sequence[Shape], file: str, mark: str, calls: int
    ) -> None:
        """Write a Chrome trace of calls made as the judge times them: queued ahead, and from a cold cache."""
        stopwatch = self._device.start()
        activities = [ProfilerActivity.CPU]
        if self._device.traits.is_gpu:
            activities.append(ProfilerActivity.CUDA)

        def one_call(shape: Shape) -> None:
            data = self._data(shape)

            def call() -> None:
                with record_function(f"{mark} {shape_label(shape)}"):
                    kernel(data)

            stopwatch.time(call, lambda _: None, _DELAY_US)

        with profile(activities=activities, acc_events=True) as profiler:
            for shape in shapes:
                for _ in range(calls):
                    one_call(shape)
        profiler.export_chrome_trace(file)

    def _data(self, shape: Shape) -> Any:
        data = self._inputs[shape_label(shape)]
        torch.autograd.graph.increment_version(
            [it for _, it in walk(data, "") if isinstance(it, torch.Tensor)]
        )
        return data
