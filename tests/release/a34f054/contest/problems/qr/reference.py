import torch
DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'

from helpers import residual

def generate_input(n, batch, seed, pivot=False):
    generator = torch.Generator(DEVICE).manual_seed(seed)
    wide = torch.randn(batch, n, 2 * n, generator=generator, device=DEVICE)
    return {"matrix": wide[:, :, ::2].mT, "options": [1 + seed % 7, {0: torch.float32}]}

def ref_kernel(data):
    return tuple(torch.linalg.qr(data["matrix"].mul_(data["options"][0])))

def check_implementation(data, output):
    print("checking")
    q, r = output
    error = residual(q, r, data["matrix"].mul_(data["options"][0]))
    return error < 1e-3, f"the residual is {error:.3g}"
