"""Reads a card's state from NVML. It only explains a disturbance; the control kernel detects one."""

from contextlib import suppress
from typing import Any

import pynvml

# Bits of nvmlClocksEventReasons. Idleness, the first, slows nothing.
_THROTTLE_REASONS = {
    0x02: "application clocks",
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "thermal (software)",
    0x40: "thermal (hardware)",
    0x80: "power brake",
}


def driver_version() -> str:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    return "unknown"


def gpu_count() -> int:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return int(pynvml.nvmlDeviceGetCount())
    return 0


def conditions(uuid: str, own_contexts: int) -> dict[str, Any]:
    """Report the card's clocks, other processes and throttling, as far as the driver tells."""
    found: dict[str, Any] = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        found["sm_mhz"] = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM)
        found["memory_mhz"] = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM)
        # Counted, not named: inside a container NVML's process ids are the host's.
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
        found["other_processes"] = max(0, len(processes) - own_contexts)
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)
        found["throttled_by"] = [name for bit, name in _THROTTLE_REASONS.items() if reasons & bit]
    return found
