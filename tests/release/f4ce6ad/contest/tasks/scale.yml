description: A vector times a number
generator: scale_input
reference: scale
work: scale_work
tolerance: {rtol: 0.0001}
tests: [{n: 10}]
benchmarks: [{n: 20000}]
