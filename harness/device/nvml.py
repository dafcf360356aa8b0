"""What NVML can say of a card. It only explains a disturbance; the control kernel decides there was one."""

from contextlib import suppress
from typing import Any

import pynvml

# Bits of nvmlClocksEventReasons. Idleness, the first, slows nothing.
_THROTTLES = {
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


def conditions(uuid: str) -> dict[str, Any]:
    """As much as this card and driver will tell. Call it while the judge is our only process on the card."""
    found: dict[str, Any] = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        found["sm_mhz"] = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM)
        found["memory_mhz"] = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM)
        # Counted, not named: inside a container NVML's process ids are the host's.
        found["other_processes"] = max(0, len(pynvml.nvmlDeviceGetComputeRunningProcesses(card)) - 1)
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)
        found["throttled_by"] = [name for bit, name in _THROTTLES.items() if reasons & bit]
    return found
