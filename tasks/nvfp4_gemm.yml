description: NVFP4 matrix product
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
