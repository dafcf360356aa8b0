"""A competition that exists to put the probe kernels through the whole judge."""

import torch

from harness.device.probes import PROBES

# What the probes that are not among those read.
OTHER_BYTES = 8 << 20

ProbeInput = tuple[str, torch.Tensor, torch.Tensor]


def probe_input(probe: str, seed: int, device: torch.device) -> ProbeInput:
    """The probe's name, the bytes that it reads, and a token to hand back."""
    generator = torch.Generator(device).manual_seed(seed)
    nbytes = PROBES.get(probe, OTHER_BYTES) or 16
    buffer = torch.randint(256, (nbytes,), dtype=torch.uint8, device=device, generator=generator)
    return probe, buffer, torch.rand(4, device=device, generator=generator)
