"""The sandbox child's first code. It is run by path, with nothing of the worker's but two pipes."""

import gc
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def import_own_package() -> None:
    """Load the very package that the worker runs, without putting the folder around it on the path."""
    spec = importlib.util.spec_from_file_location("verbfleet", PACKAGE / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["verbfleet"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["verbfleet"])


def cache_bytecode(library_folders: list[str]) -> None:
    """Once confined it cannot, and after an installer that compiles nothing every start would be slow."""
    import compileall

    ours = [PACKAGE / name for name in ("data", "sandbox")]
    libraries = [Path(folder, name) for folder in library_folders for name in ("polars", "duckdb")]
    for folder in ours + libraries:
        if os.access(folder, os.W_OK):
            compileall.compile_dir(folder, quiet=2)


def main() -> None:
    gc.disable()  # Imports make many objects and little garbage.
    options = json.loads(sys.argv[1])
    sys.path += options["libraries"]
    sys.path += sorted({str(Path(path).parent) for path in options["packs"]}.difference(sys.path))
    import_own_package()

    from verbfleet.sandbox import kernel
    from verbfleet.sandbox.confine import confine

    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != options["parent"]:
        sys.exit("the worker is gone")
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    if options["service"] == "data.executor":
        cache_bytecode(options["libraries"])

    level = confine(options["libraries"], options["disk_bytes"], options["packs"])
    service = importlib.import_module(f"verbfleet.{options['service']}")

    gc.freeze()
    gc.enable()
    # Standard error served to explain a failed start. From here on it could carry users' data.
    os.dup2(nowhere, 2)
    service.serve(requests, replies, level=level)


if __name__ == "__main__":
    main()
