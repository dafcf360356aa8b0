generator: probe_input
reference: token
tolerance: {}
tests:
  - {probe: empty}
benchmarks:
  - {probe: empty}
  - {probe: spin}
  - {probe: read 8 MB}
  - {probe: read 33 MB}
  - {probe: read 66 MB}
  - {probe: two kernels}
  - {probe: ten kernels}
  - {probe: graph}
  - {probe: copy}
  - {probe: Triton}
