"""`kernelrank cache`"""

import json
from argparse import Namespace

from harness.builds import cache
from harness.common.text import printable


def execute(arguments: Namespace) -> int:
    limit_bytes = cache.limit_bytes()
    freed_bytes = 0
    if arguments.clear:
        freed_bytes = sum(cached.nbytes for cached in cache.trim(0))
        cache.remove(cache.ceilings_folder())
        cache.remove(cache.baselines_folder())
        cache.remove(cache.bindings_folder())
    kept = cache.contents()
    folder = str(cache.cache_root())
    nbytes = sum(cached.nbytes for cached in kept)
    if arguments.json:
        sizes = {"bytes": nbytes, "limit_bytes": int(limit_bytes), "freed_bytes": freed_bytes}
        print(json.dumps({"folder": folder, "entries": len(kept)} | sizes))
        return 0
    if arguments.clear:
        remark = " Entries that are running keep theirs." if kept else ""
        print(f"Removed {freed_bytes / 1e6:,.1f} MB.{remark}")
    count = f"{len(kept):,} {'entry' if len(kept) == 1 else 'entries'}"
    print(f"{printable(folder)}: {count}, {nbytes / 1e6:,.1f} MB of at most {limit_bytes / 1e9:g} GB")
    return 0
