import torch


def token(data: tuple[str, torch.Tensor, torch.Tensor]) -> torch.Tensor:
    return data[2].clone()
