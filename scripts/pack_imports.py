"""Checks that the packs under `packs/` import only what verbfleet exports."""

import ast
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC_MODULES = ("verbfleet", "verbfleet.nodes", "verbfleet.testing")


def private_names(source: str) -> Iterator[tuple[int, str]]:
    """Each line that names a part of verbfleet which is not exported, with that name."""
    public = set(PUBLIC_MODULES) | {
        f"{module}.{name}" for module in PUBLIC_MODULES for name in importlib.import_module(module).__all__
    }
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                names = [f"{module}.{alias.name}" for alias in aliases]
            case ast.Attribute(value=owner) if ast.unparse(owner) in PUBLIC_MODULES:
                names = [ast.unparse(node)]
            case _:
                continue
        for name in names:
            if name.partition(".")[0] == "verbfleet" and name not in public:
                yield node.lineno, name


def main(packages: list[str]) -> int:
    faults = [
        f"{path}:{line}: {name} is not exported by verbfleet"
        for package in packages
        for path in sorted(Path(package).rglob("*.py"))
        for line, name in private_names(path.read_text(encoding="utf-8"))
    ]
    print("\n".join(faults) or "The packs import only what verbfleet exports.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
