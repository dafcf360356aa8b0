description: Batched NVFP4 matrix-vector product
default: true
generator: gemv_input
reference: gemv
work: gemv_work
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

multiple_of: {m: 128, k: 64}
tests:
  - {m: 128, k: 256, l: 1}
  - {m: 128, k: 1536, l: 1}
  - {m: 128, k: 3072, l: 1}
  - {m: 256, k: 7168, l: 1}
  - {m: 2432, k: 4608, l: 2}
  - {m: 384, k: 7168, l: 2}
  - {m: 512, k: 512, l: 2}
  - {m: 512, k: 4096, l: 2}
  - {m: 512, k: 1536, l: 2}
benchmarks:
  - {m: 7168, k: 16384, l: 1}
  - {m: 4096, k: 7168, l: 8}
  - {m: 7168, k: 2048, l: 4}

cpu:
  tests:
    - {m: 128, k: 256, l: 1}
    - {m: 256, k: 512, l: 2}
  benchmarks:
    - {m: 256, k: 1024, l: 1}
    - {m: 128, k: 512, l: 4}
