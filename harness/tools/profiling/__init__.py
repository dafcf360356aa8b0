"""Running an entry under a profiler or a sanitizer. Nothing here is checked or ranked."""
