"""`kernelrank init`"""

import json
from argparse import Namespace

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.competition import copy_bundled


def execute(arguments: Namespace) -> int:
    folder = arguments.folder
    try:
        copy_bundled(folder)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror or error}") from None
    if arguments.json:
        print(json.dumps({"folder": str(folder)}))
    else:
        print(printable(f"The competition is in {folder}. Go there and try `kernelrank run`."))
    return 0
