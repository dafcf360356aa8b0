"""Running an entry to learn about it, under a profiler or a sanitizer. Nothing here is checked or ranked."""
