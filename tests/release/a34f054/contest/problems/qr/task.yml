files:
- name: submission.py
  source: '@SUBMISSION@'
- name: helpers.py
  source: ../shared.py
- name: eval.py
  source: ../eval.py
lang: py
config:
  main: eval.py
tests:
- n: 5
  batch: 2
  seed: 1
  pivot: false
benchmarks:
- n: 8
  batch: 1
  seed: 2
- n: 16
  batch: 2
  seed: 3
