description: |
  NVFP4 matrix product

  Multiply the $M \times K$ matrix `a` by the transpose of the $N \times K$ matrix `b`, and return fp16 of shape
  `[M, N, L]`. There are $L$ batches.

  $$c_{mn} = \sum_{k=0}^{K-1} \hat{A}_{mk} \, \hat{B}_{nk}$$

  The timed shapes have only 128 rows, so there are few tiles to spread over the GPU.

  The reference sums in fp64 and rounds to fp16 once; sums in fp32 are near enough. You may write the result into `c`,
  which starts with random values.

  # The number format

  An element has 4 bits: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A byte holds two, with the even one in its
  low nibble; view the tensor as `uint8` to read them. Every 16 elements along $K$ share one `float8_e4m3fn` scale.
  An operand $X$ with the scales $s$ stands for

  $$\hat{X}_{rk} = X_{rk} \cdot s_{r,\lfloor k/16 \rfloor}$$

  Each operand is contiguous along $K$. Its scales come twice: plain, and permuted as `torch._scaled_mm` takes
  them. The permuted tensor has $s_{ij}$ of batch $l$ at `[i % 32, i % 128 // 32, i // 128, j % 4, j // 4, l]`.

generator: gemm_input
reference: gemm
work: gemm_work
input_t: ProductInput
output_t: Tensor
input_names: [a, b, sfa, sfb, sfa_permuted, sfb_permuted, c]
writable: ["data[6]"]
scales: ["data[2]", "data[3]"]

tolerance: {rtol: 0.001, atol: 0.001}
full_range: {rtol: 0.001, atol_rms: 0.001}
wider_dtype: true
strict: false
limits: {run_s: 120, build_s: 600, memory_gb: 32}

multiple_of: {m: 128, n: 128, k: 256}
tests:
  - {m: 128, n: 256, k: 256, l: 1}
  - {m: 128, n: 1536, k: 7168, l: 1}
  - {m: 128, n: 3072, k: 1536, l: 1}
  - {m: 256, n: 7168, k: 256, l: 1}
  - {m: 256, n: 7168, k: 2048, l: 1}
  - {m: 2304, n: 4608, k: 7168, l: 1}
  - {m: 384, n: 7168, k: 2304, l: 1}
  - {m: 512, n: 512, k: 7168, l: 1}
  - {m: 512, n: 4096, k: 512, l: 1}
  - {m: 512, n: 1536, k: 7168, l: 1}
benchmarks:
  - {m: 128, n: 7168, k: 16384, l: 1}
  - {m: 128, n: 4096, k: 7168, l: 1}
  - {m: 128, n: 7168, k: 2048, l: 1}

cpu:
  tests:
    - {m: 128, n: 256, k: 256, l: 1}
    - {m: 256, n: 128, k: 512, l: 1}
  benchmarks:
    - {m: 128, n: 256, k: 1024, l: 1}
    - {m: 128, n: 384, k: 256, l: 1}
