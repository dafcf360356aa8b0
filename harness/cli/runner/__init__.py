"""Standing in for GPU MODE's evaluator. docs/gpu-mode.md gives the protocol."""
