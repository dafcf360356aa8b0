"""What a GPU must have and allow for entries to be judged on it."""

from collections.abc import Callable, Sequence

from harness.common.errors import MachineError
from harness.compat.targets import Target

# Values of CUcomputemode.
_MODES = {2: "prohibited", 3: "exclusive-process"}
_SHARED_MEMORY = ("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED")


def require_sharing(model: str, attribute: Callable[[str], int]) -> None:
    """Raise MachineError unless two processes can share the GPU that has these `CUdevice_attribute`s."""
    mode = _MODES.get(attribute("COMPUTE_MODE"))
    if mode:
        raise MachineError(
            f"the {model} is in {mode} mode, and the judge and an entry are two processes. "
            "Have an administrator run `nvidia-smi --compute-mode=DEFAULT`, or use --device cpu"
        )
    if not all(map(attribute, _SHARED_MEMORY)):
        raise MachineError(
            f"the driver of the {model} cannot share its memory between processes, as on some virtual GPUs. "
            "Update the driver, enable unified memory for the virtual GPU, or use --device cpu"
        )


def require_kernels(model: str, gpu: Target, built_for: Sequence[str]) -> None:
    """Raise MachineError if the GPU is older than all that this torch was built for."""
    oldest = min(Target.named_in(" ".join(built_for)), default=gpu)
    if gpu.capability < oldest.capability:
        raise MachineError(
            f"the {model} is {gpu}, and this torch has no kernels for a GPU older than {oldest}. "
            "Install torch for CUDA 12 as pytorch.org describes, or use --device cpu"
        )
