description: |
  A group of NVFP4 matrix products of different sizes

  This is the expert layer of a mixture of experts. For each of $G$ groups, multiply its $M_g \times K_g$ matrix `a` by
  the transpose of its $N_g \times K_g$ matrix `b`. Return a list with each group's fp16 result, of shape `[M, N, 1]`.

  $$c^{(g)}_{mn} = \sum_{k=0}^{K_g-1} \hat{A}^{(g)}_{mk} \, \hat{B}^{(g)}_{nk}$$

  `data` is four lists: of `(a, b, c)`, of the plain scales, of the permuted scales, and of `(m, n, k, l)`. The plain
  scales are **on the CPU**. $M_g$ need not be a multiple of 128.

  The reference sums in fp64 and rounds to fp16 once; sums in fp32 are near enough. You may write the result into `c`,
  which starts with random values.

  # The number format

  An element has 4 bits: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A byte holds two, with the even one in its
  low nibble; view the tensor as `uint8` to read them. Every 16 elements along $K$ share one `float8_e4m3fn` scale.
  An operand $X$ with the scales $s$ stands for

  $$\hat{X}_{rk} = X_{rk} \cdot s_{r,\lfloor k/16 \rfloor}$$

  Each operand is contiguous along $K$. Its scales come twice: plain, and permuted as `torch._scaled_mm` takes
  them. The permuted tensor has $s_{ij}$ of batch $l$ at `[i % 32, i % 128 // 32, i // 128, j % 4, j // 4, l]`.

generator: group_gemm_input
reference: group_gemm
work: group_gemm_work
input_t: GroupInput
output_t: GroupOutput
input_names: [abc, scales, scales_permuted, sizes]
writable: ["data[0][*][2]"]
scales: ["data[1]"]

tolerance: {rtol: 0.001, atol: 0.001}
full_range: {rtol: 0.001, atol_rms: 0.001}
wider_dtype: true
strict: false
limits: {run_s: 120, build_s: 600, memory_gb: 32}

multiple_of: {n: 128, k: 256}
tests:
  - {m: [96, 128], n: [128, 256], k: [256, 512], g: 2}
  - {m: [256, 72], n: [512, 384], k: 256, g: 2}
  - {m: [128, 128], n: [128, 256], k: [512, 256], g: 2}
  - {m: [80, 128, 256], n: [384, 256, 128], k: [256, 512, 256], g: 3}
  - {m: [64, 72, 96], n: [128, 384, 512], k: [512, 512, 256], g: 3}
  - {m: [64, 256, 128], n: [768, 128, 256], k: [512, 256, 512], g: 3}
  - {m: [128, 128, 64], n: [256, 512, 512], k: [768, 256, 768], g: 3}
  - {m: [128, 128, 128, 128], n: 128, k: [512, 256, 512, 256], g: 4}
  - {m: [40, 56, 384, 512], n: [512, 384, 256, 128], k: 256, g: 4}
  - {m: [512, 384, 256, 128], n: 256, k: [512, 768, 512, 768], g: 4}
benchmarks:
  - {m: [80, 176, 128, 72, 64, 248, 96, 160], n: 4096, k: 7168, g: 8}
  - {m: [40, 76, 168, 72, 164, 148, 196, 160], n: 7168, k: 2048, g: 8}
  - {m: [192, 320], n: 3072, k: 4096, g: 2}
  - {m: [128, 384], n: 4096, k: 1536, g: 2}

cpu:
  tests:
    - {m: [96, 128], n: [128, 256], k: [256, 512], g: 2}
    - {m: [64, 72, 96], n: [128, 384, 512], k: [512, 512, 256], g: 3}
  benchmarks:
    - {m: [80, 176, 40], n: 128, k: 512, g: 3}
    - {m: [72, 128], n: 256, k: 256, g: 2}
