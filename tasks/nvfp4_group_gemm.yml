description: A group of NVFP4 matrix products of different sizes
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
