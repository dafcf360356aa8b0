"""Running jobs on judge processes: on one device, on all local GPUs, or on a Ray cluster."""
