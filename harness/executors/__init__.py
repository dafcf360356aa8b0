"""Running jobs on judge processes: on one device, on all local GPUs, or on a Ray cluster.

A *place* is where one judge can run: a local device such as "GPU 0", or one device of a cluster's node. Its
name stays the same when the judge there dies and is replaced.
"""
