"""The measurements that docs/performance.md reports. Each module runs with `python -m`, on a GPU."""
