import torch


def scale_input(n, seed, device):
    return torch.randn(n, generator=torch.Generator(device).manual_seed(seed), device=device), 3.0


def scale_work(n):
    return n, 4 * n
