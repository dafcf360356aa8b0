def custom_kernel(data: input_t) -> output_t:
    abc, scales, _, _ = data
    # These scales lie on the CPU. The permuted ones are on the GPU already, and a fast entry reads those.
    return [
        c.copy_(product(a, sfa.to(a.device), b, sfb.to(a.device)))
        for (a, b, c), (sfa, sfb) in zip(abc, scales, strict=True)
    ]
