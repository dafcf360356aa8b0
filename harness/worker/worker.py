"""The worker's loop: one request from the judge, one reply. It sees no seed and no expected output."""

import dataclasses
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from harness.builds import toolkit
from harness.builds.builder import Setting
from harness.builds.cute_kernels import announce_cute_builds
from harness.builds.entry_files import EntryFiles
from harness.builds.extensions import Listener
from harness.common.text import shorten
from harness.compat.fake_gpu import RedirectToCpu, fake_gpu
from harness.compat.notes import Notes
from harness.compat.targets import HOPPER, Target
from harness.compat.triton_interpreter import interpret_triton
from harness.device.base import Reading, empty_samples_us
from harness.device.gate import Pace
from harness.device.select import select_device
from harness.model import emulation
from harness.model.task import Shape
from harness.model.verdict import Failure
from harness.transport.blocks import Blocks
from harness.transport.channel import Channel, Message
from harness.transport.forms import Form
from harness.transport.layout import Layout, Sizes
from harness.worker.adapter import Adapter
from harness.worker.blocking import BlockingCalls
from harness.worker.compile_only import CompileOnly
from harness.worker.compilers import CompilerState, watching_for_builds
from harness.worker.faults import MissingTritonType, explain
from harness.worker.guard_bands import GuardedAllocations, can_guard
from harness.worker.lending import DeviceLender
from harness.worker.loaders import LOADERS, as_if_on_gpu
from harness.worker.own_kernels import EntryCode, kernel_times
from harness.worker.profiling import ProfiledCalls
from harness.worker.slots import Slot, Slots, stand_in_result
from harness.worker.tamper import TamperCheck
from harness.worker.task_module import task_reference
from harness.worker.tensor_cores import TensorCoreFaults

# Escaped as JSON, even this many astral characters fit one message.
_REASON_LIMIT = 6000
# More than a core's own caches hold, and read in about as long as the shortest round.
_STAND_IN_BYTES = 8 << 20


class Worker:
    """Loads and calls one entry. Each public method but `run` is a step that the judge can ask for."""

    def __init__(self, channel: Channel, sandbox: list[str], request: Message) -> None:
        self._load_entry = LOADERS[request["loader"]]
        self._channel = channel
        self._lender = DeviceLender(self._send, channel.receive)
        self._sandbox = sandbox
        self._artefacts = Path(request["artefacts"])
        self._bindings = Path(request["bindings"])
        self._notes = Notes()
        self._notes_sent: Message = {}
        self._interprets = False
        self._adapter: Adapter | None = None
        self._compile_only: CompileOnly | None = None
        self._tensor_core_faults: TensorCoreFaults | None = None
        self._kernel: Callable[[Any], Any]
        self._compilers = CompilerState()
        self._mappings = ExitStack()
        # Every shape's tensors stay alive, so no pointer or `id` that an entry has cached is used twice.
        self._slots: list[Slots] = []

    def run(self) -> None:
        while True:
            request, self._descriptors = self._channel.receive_with_descriptors()
            if request is None:
                return
            self._is_first = request["step"] == "load" or request["arguments"].get("first", False)
            try:
                reply = getattr(self, request["step"])(**request["arguments"]) or {}
                for choice in self._compilers.tuned() if self._is_first else ():
                    self._notes.chose(choice)
            except BaseException as error:
                reply = _reply_for(self._explain(error, request["step"]))
            fault = self._tensor_core_faults.collect() if self._tensor_core_faults else None
            if fault:
                reply = _reply_for(fault)
            for descriptor in self._descriptors:
                os.close(descriptor)
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):  # these may be the entry's own objects by now
                    stream.flush()
            self._send(reply | {"number": request["number"]})

    def start(
        self,
        kind: str,
        gpu: str,
        emulate: bool,
        tensor_cores: bool,
        interpret: bool,
        prepare: str,
        may_build: bool,
    ) -> Message:
        """Take the device and map the gate. This is the first step of a run."""
        self._interprets = interpret
        self._device = select_device(kind)
        self._lender.finish_work = self._device.finish_work
        self._stopwatch = self._device.start()
        self._gate = self._device.gate(self._descriptors[0])
        self._device.forget_peak()
        self._own_bytes = self._device.peak_bytes() or 0  # such as the buffer that flushes the cache
        self._tensor_core_faults = TensorCoreFaults(self._notes) if tensor_cores else None
        listener = self._tensor_core_faults.built if self._tensor_core_faults else None
        reply = self._adapt(gpu, emulate, tensor_cores, self._device.torch_device, True, listener)
        if may_build and self._adapter:
            self._adapter.builds.look_at_toolchain()
        if prepare:
            with suppress(Exception):  # its first call will meet the same error
                getattr(task_reference(), prepare)()
        return reply

    def compile_only(
        self, gpu: str, emulate: bool, tensor_cores: bool, properties: dict[str, Any], link: bool
    ) -> Message:
        """Put mocks in place of the GPU. This is the first step of a build without one."""
        torch.set_num_threads(1)
        self._compile_only = CompileOnly(self._descriptors[0])
        reply = self._adapt(gpu, emulate, tensor_cores, torch.device("cpu"), link, self._compile_only.built)
        if self._gpu:
            fake_gpu(self._gpu, properties, toolkit.cuda_version())
            RedirectToCpu().__enter__()
        return reply

    def precompile_bindings(self) -> None:
        assert self._adapter is not None
        self._adapter.builds.precompile_bindings()

    def try_call(self, shape: Shape) -> None:
        assert self._compile_only is not None
        self._compile_only.call(self._kernel, shape)

    def profile(self, kind: str, gpu: str, emulate: bool, tensor_cores: bool) -> Message:
        """Take the device. This is the first step under a profiler or a sanitizer."""
        device = select_device(kind)
        self._lender.finish_work = device.finish_work
        self._profiled = ProfiledCalls(device)
        return self._adapt(gpu, emulate, tensor_cores, device.torch_device, link=True)

    def profile_inputs(self, shapes: list[Shape]) -> None:
        self._profiled.make_inputs(shapes)

    def profile_call(self, shape: Shape, marked: bool) -> None:
        self._profiled.call(self._kernel, shape, marked)

    def profile_trace(self, shapes: list[Shape], file: str, mark: str, calls: int) -> None:
        self._profiled.trace(self._kernel, shapes, file, mark, calls)

    def load(self) -> None:
        """Import the entry, and check that it left the timers and the harness alone."""
        entry = EntryFiles()
        entry.write_helpers()
        self._source = entry.code
        assert self._adapter is not None
        self._adapter.hook_dsls(
            entry.code, self._compile_only, self._compiling_in_first_call, self._lender.using_device
        )
        load = self._load_entry
        if self._interprets:
            self._notes.emulated.add(emulation.INTERPRETER)
            interpret_triton(self._notes)
            fake_gpu(HOPPER, {}, "")
            load = as_if_on_gpu(load)
        self._tamper_check = TamperCheck()
        self._kernel = load()
        self._tamper_check.verify()
        announce_cute_builds(self._compiling_in_first_call)

    def begin_shape(self, label: str, is_benchmark: bool) -> None:
        self._compilers.begin(label, is_benchmark)

    def bind(self, layout: list[Sizes], block_bytes: dict[str, int], updates: list[str]) -> None:
        """Map the shared memory for one shape's tensors."""
        blocks = {}
        with torch.inference_mode(False):  # an inference tensor has no version to bump
            for (kind, nbytes), descriptor in zip(block_bytes.items(), self._descriptors, strict=True):
                blocks[kind] = self._mappings.enter_context(self._device.memory[kind].map(descriptor, nbytes))
        self._slots.append(Slots(Blocks(Layout(*layout), blocks), updates))
        self._blocking_calls = BlockingCalls(self._device.synchronize, self._gate.signal_done)

    def stand_in(self, forms: list[Any]) -> None:
        """Until an entry is loaded, do no work in its place and return tensors of these forms."""
        result = stand_in_result([*map(Form.from_json, forms)])
        self._kernel = lambda data: result
        if not self._device.traits.is_asynchronous:
            # An entry leaves the caches cold for the copies that follow it, and so must its stand-in.
            filler = torch.ones(_STAND_IN_BYTES, dtype=torch.uint8)

            def sweep(data: Any) -> Any:
                self._stopwatch.read(filler[: _STAND_IN_BYTES // 8 // len(self._armed) * 8])
                return result

            self._kernel = sweep

    def use_recipe(self, slot: int) -> None:
        """Learn how a slot's next inputs are put together, from the file that the judge has sent."""
        with open(self._descriptors[0], "rb", closefd=False) as file:
            self._slots[-1][slot].recipe = pickle.load(file)

    def call(self, slot: int, delay_us: float, first: bool) -> Message:
        """Time one call on a slot's inputs, and copy its result to that slot."""
        watching = watching_for_builds(lambda building: self._channel.send({"building": building}))
        with watching if first else nullcontext():
            tensors = self._slots[-1].refreshed(slot)
            if delay_us:  # as only a call whose time counts has
                self._device.refill_cache()
            reading = self._time(tensors, delay_us)
        return dataclasses.asdict(reading) | tensors.report()

    def traced_call(self, slot: int, delay_us: float, first: bool) -> Message:
        """Make a `call` under CUPTI, and say whose kernels ran. Launches stay slower after it."""
        tensors = self._slots[-1].refreshed(slot)
        results: list[Any] = []
        times = kernel_times(
            lambda: self._stopwatch.time(lambda: self._kernel(tensors.data), results.append, delay_us),
            lambda: EntryCode.loaded(self._source, self._artefacts.parent),
        )
        tensors.copy_out(results.pop())
        self._device.synchronize()
        return {"time_us": 0.0, "host_us": 0.0, "kernels": times} | tensors.report()

    def guarded_call(self, slot: int, delay_us: float, first: bool) -> Message:
        """Call the entry with guard bands around the tensors that it allocates. Its result is dropped."""
        data = self._slots[-1].refreshed(slot).data
        guards = GuardedAllocations(self._device.memory_bytes)

        def call() -> None:
            # Its other calls show whether it raises. Here the guards could be the cause.
            with suppress(Exception), guards if can_guard(self._source) else nullcontext():
                self._kernel(data)

        self._stopwatch.time(call, lambda result: None, delay_us)
        return {"overrun": guards.overrun()}

    def forget_peak(self) -> None:
        self._device.forget_peak()

    def peak_memory(self) -> Message:
        """Report the most memory that the entry has had allocated since `forget_peak`."""
        peak_bytes = self._device.peak_bytes()
        return {"bytes": None if peak_bytes is None else peak_bytes - self._own_bytes}

    def report(self, slot: int) -> Message:
        return self._slots[-1][slot].report()

    def time_nothing(self, launches: bool, delay_us: float, count: int) -> Message:
        return {"times_us": empty_samples_us(self._stopwatch, launches, delay_us, count)}

    def arm(self, count: int) -> None:
        """Get the first `count` slots ready for a round."""
        self._armed = [self._slots[-1].refreshed(slot) for slot in range(count)]
        self._blocking_calls.rehearse(self._armed)

    def round(self, pace: str) -> Message | None:
        """Make one call on each armed slot, between the judge's flag and ours.

        On the CPU they are timed here too, and the reply is their mean.
        """
        if pace == Pace.STEPPED:
            self._gate.hold_host()
        else:
            self._gate.hold_stream()
        if not self._device.traits.is_asynchronous:
            time_us = sum(self._time(slot, 0).time_us for slot in self._armed) / len(self._armed)
            self._gate.signal_done()
            return {"time_us": time_us, "host_us": time_us}
        if pace == Pace.BLOCKING:
            self._blocking_calls.make(self._kernel, self._armed)
            return None
        for slot in self._armed:
            slot.copy_out(self._kernel(slot.data))
            if pace == Pace.STEPPED:
                self._device.synchronize()
        self._gate.signal_done()
        return None

    def release_cache(self) -> None:
        self._device.release_cache(only_if_large=True)

    def refill_cache(self) -> None:
        self._device.refill_cache()

    def drain(self) -> None:
        self._device.synchronize()

    def verify(self) -> None:
        self._tamper_check.verify()

    @property
    def _gpu(self) -> Target | None:
        return self._adapter.setting.gpu if self._adapter else None

    def _explain(self, error: BaseException, step: str) -> Failure:
        """Turn the exception that ended a step into a Failure."""
        builds = self._adapter.builds if self._adapter else None
        failure = explain(error, step, builds, self._notes, self._gpu)
        if self._compile_only and step == "try_call" and isinstance(failure, MissingTritonType):
            self._compile_only.record_failure(failure)
        return failure

    def _time(self, slot: Slot, delay_us: float) -> Reading:
        kernel = self._kernel
        data = slot.data
        return self._stopwatch.time(lambda: kernel(data), slot.copy_out, delay_us)

    def _adapt(
        self,
        gpu: str,
        emulate: bool,
        tensor_cores: bool,
        device: torch.device,
        link: bool,
        listener: Listener | None = None,
    ) -> Message:
        target = next(iter(Target.named_in(gpu)), None)
        setting = Setting(
            target, emulate, link, self._artefacts, toolkit.cutlass_home(), tensor_cores, self._bindings
        )
        self._adapter = Adapter(setting, device, self._notes, self._lender.compiling, listener)
        return {"sandbox": self._sandbox}

    def _send(self, message: Message) -> None:
        notes = self._notes.to_json()
        self._channel.send(message if notes == self._notes_sent else message | notes)
        self._notes_sent = notes

    def _compiling_in_first_call(self, name: str) -> AbstractContextManager[None]:
        """Not in a round, where a message would tell the judge that the calls are queued."""
        return self._lender.compiling(name) if self._is_first else nullcontext()


def _reply_for(failure: Failure) -> Message:
    return failure.with_reason(shorten(failure.reason, _REASON_LIMIT)).to_json()
