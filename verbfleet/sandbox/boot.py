"""The sandbox child's first code. It is run by path, with nothing of the worker's but two pipes."""

import ctypes
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path

PR_SET_PDEATHSIG = 1


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        sys.exit("the worker is gone")


def import_own_package() -> None:
    """Load the very package that the worker runs, without putting the folder around it on the path."""
    spec = importlib.util.spec_from_file_location("verbfleet", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["verbfleet"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["verbfleet"])


def main() -> None:
    options = json.loads(sys.argv[1])
    die_with(options["parent"])
    sys.path += [folder for folder in options["libraries"] if folder not in sys.path]
    import_own_package()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)

    from verbfleet.sandbox.session import serve

    # Standard error served to explain a failed start. From here on it could carry users' data.
    os.dup2(nowhere, 2)
    serve(requests, replies, level="process")


if __name__ == "__main__":
    main()
