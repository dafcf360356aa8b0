description: A vector times a number
generator: scale_input
reference: scale
work: scale_work
tolerance: {rtol: 0.0001}
tests: [{n: 10}]
benchmarks: [{n: 20000}, {n: 50000}]
deadline: 2026-12-26T04:23:55.987115+00:00
