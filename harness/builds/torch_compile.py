"""Hooks into `torch.compile`, to free the GPU while it works on tensors that hold no data."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

_Block = Callable[[], AbstractContextManager[None]]
_NAME = "with torch.compile"
# The steps that run real kernels: to work out constants and lazy modules, and to time Inductor's choices.
_RUN_KERNELS = (
    ("torch._dynamo.variables.functions", "invoke_and_store_as_constant"),
    ("torch._dynamo.variables.nn_module", "initialize_lazy_module"),
    ("torch._inductor.compile_fx", "joint_graph_passes"),
    ("torch._inductor.compile_fx", "fw_compiler_freezing"),
    ("torch._inductor.select_algorithm:AlgorithmSelectorCache", "benchmark_in_current_process"),
    ("torch._inductor.select_algorithm:AlgorithmSelectorCache", "benchmark_in_sub_process"),
    ("torch._inductor.scheduler:Scheduler", "benchmark_fused_nodes"),
    ("torch._inductor.scheduler:Scheduler", "benchmark_codegened_module"),
    ("torch._inductor.scheduler:Scheduler", "benchmark_combo_kernel"),
    ("torch._inductor.codegen.wrapper:PythonWrapperCodegen", "generate_and_run_autotune_block"),
    ("torch._inductor.graph:GraphLowering", "codegen_with_cpp_wrapper"),
    ("torch._inductor.runtime.benchmarking:benchmarker", "benchmark_gpu"),
)
_CALL_BACKEND = "torch._dynamo.output_graph:OutputGraph", "call_user_compiler"


def announce_torch_compile(
    compiling: Callable[[str], AbstractContextManager[None]], using_device: _Block
) -> None:
    """Have `torch.compile` work inside `compiling`, and run any kernels of its own inside `using_device`.

    Nothing is imported until the entry first uses it, since an entry may have variables to set first.
    """
    original = torch.compile

    @functools.cache
    def hook() -> None:
        if torch.compile is hooking:
            torch.compile = original
        with compiling(_NAME):
            _hook_dynamo(lambda: compiling(_NAME), using_device)

    @functools.wraps(original)
    def hooking(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():  # as it is if compiled code calls this by another name
            hook()
        return original(*args, **kwargs)

    torch.compile = hooking


def _hook_dynamo(compiling: _Block, using_device: _Block) -> None:
    frames = pkgutil.resolve_name("torch._dynamo.convert_frame")
    compile_frame = getattr(frames, "_compile", None)
    if compile_frame is None:
        return
    hook_backends = functools.cache(lambda: _hook_backends(using_device))

    def announced(*args: Any, **kwargs: Any) -> Any:
        with compiling(), nullcontext() if hook_backends() else using_device():
            return compile_frame(*args, **kwargs)

    frames._compile = announced


def _hook_backends(using_device: _Block) -> bool:
    """Put the steps that run kernels inside `using_device`. Returns False if this torch has other steps."""
    try:
        steps = [_step(*names) for names in _RUN_KERNELS]
        graph_class, _, call_backend = _step(*_CALL_BACKEND)
    except (ImportError, AttributeError):
        return False
    for owner, name, function in steps:
        setattr(owner, name, _inside(using_device, function))

    def call_any_backend(graph: Any, *args: Any, **kwargs: Any) -> Any:
        is_inductor = getattr(graph.compiler_fn, "__name__", "") == "inductor"
        with nullcontext() if is_inductor else using_device():
            return call_backend(graph, *args, **kwargs)

    graph_class.call_user_compiler = call_any_backend
    return True


def _step(owner_name: str, name: str) -> tuple[Any, str, Any]:
    """A step's module, class or object, its name there, and its function."""
    owner = pkgutil.resolve_name(owner_name)
    lookup = inspect.getattr_static if isinstance(owner, type) else getattr
    return owner, name, lookup(owner, name)


def _inside(block: _Block, function: Any) -> Any:
    """Wrap a function or a class method, so that it runs inside the block."""
    if isinstance(function, classmethod):
        return classmethod(_inside(block, function.__func__))

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with block():
            return function(*args, **kwargs)

    return wrapped
