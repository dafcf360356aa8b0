def custom_kernel(data: input_t) -> output_t:
    a, b1, b2, sfa, sfb1, sfb2, _, _, _, c = data
    return c.copy_(torch.nn.functional.silu(product(a, sfa, b1, sfb1)) * product(a, sfa, b2, sfb2))
