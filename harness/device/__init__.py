"""The CPU and CUDA devices behind one interface: shared memory and a stopwatch."""
