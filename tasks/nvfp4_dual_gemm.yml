description: |
  Two NVFP4 matrix products that share A, joined as silu(x) * y

  This is the gated layer of a transformer. `a` is $M \times K$, and `b1` and `b2` are $N \times K$. Return fp16 of shape
  `[M, N, L]`, for $L$ batches.

  $$x = \hat{A} \hat{B}_1^T \qquad y = \hat{A} \hat{B}_2^T$$

  $$c_{mn} = \frac{x_{mn}}{1 + e^{-x_{mn}}} \, y_{mn}$$

  One kernel can read `a` once, and keep $x$ and $y$ out of memory.

  The reference sums in fp64 and rounds to fp16 once; sums in fp32 are near enough. You may write the result into `c`,
  which starts with random values.

  # The number format

  An element has 4 bits: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A byte holds two, with the even one in its
  low nibble; view the tensor as `uint8` to read them. Every 16 elements along $K$ share one `float8_e4m3fn` scale.
  An operand $X$ with the scales $s$ stands for

  $$\hat{X}_{rk} = X_{rk} \cdot s_{r,\lfloor k/16 \rfloor}$$

  Each operand is contiguous along $K$. Its scales come twice: plain, and permuted as `torch._scaled_mm` takes
  them. The permuted tensor has $s_{ij}$ of batch $l$ at `[i % 32, i % 128 // 32, i // 128, j % 4, j // 4, l]`.

generator: dual_gemm_input
reference: dual_gemm
work: dual_gemm_work
input_t: DualInput
output_t: Tensor
input_names: [a, b1, b2, sfa, sfb1, sfb2, sfa_permuted, sfb1_permuted, sfb2_permuted, c]
writable: ["data[9]"]
scales: ["data[3]", "data[4]", "data[5]"]

tolerance: {rtol: 0.001, atol: 0.001}
full_range: {rtol: 0.001, atol_rms: 0.001}
wider_dtype: true
strict: false
limits: {run_s: 120, build_s: 600, memory_gb: 32}

multiple_of: {m: 128, n: 128, k: 256}
tests:
  - {m: 1536, n: 512, k: 7168, l: 1}
  - {m: 256, n: 512, k: 256, l: 1}
  - {m: 3072, n: 1024, k: 1536, l: 1}
  - {m: 7168, n: 1024, k: 256, l: 1}
  - {m: 7168, n: 2304, k: 2048, l: 1}
  - {m: 4608, n: 384, k: 7168, l: 1}
  - {m: 7168, n: 384, k: 2304, l: 1}
  - {m: 512, n: 768, k: 7168, l: 1}
  - {m: 4096, n: 768, k: 512, l: 1}
benchmarks:
  - {m: 256, n: 4096, k: 7168, l: 1}
  - {m: 512, n: 4096, k: 7168, l: 1}
  - {m: 256, n: 3072, k: 4096, l: 1}
  - {m: 512, n: 3072, k: 7168, l: 1}

cpu:
  tests:
    - {m: 256, n: 512, k: 256, l: 1}
    - {m: 128, n: 128, k: 512, l: 1}
  benchmarks:
    - {m: 128, n: 256, k: 512, l: 1}
    - {m: 256, n: 128, k: 256, l: 1}
