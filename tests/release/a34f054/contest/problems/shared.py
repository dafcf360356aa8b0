
def residual(q, r, a):
    import torch
    eye = torch.eye(a.shape[-1], device=a.device)
    return max(float(part.abs().max()) for part in (q @ r - a, q.mT @ q - eye, r.tril(-1)))
