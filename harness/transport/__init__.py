"""What crosses between the judge and a worker: JSON messages, and tensors in shared memory."""
