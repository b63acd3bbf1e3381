"""The files that a folder or a glob stands for."""

import glob
from pathlib import Path


def files_at(path: Path) -> dict[str, Path] | None:
    """By name, in that order. None for one file: a file that exists wins over any reading of it as a glob.

    A folder gives its files at any depth. Hidden files, markers such as `_SUCCESS` and the lock files of
    spreadsheet programs are left out.
    """
    if path.is_dir():
        root, pattern = path, "**"
    elif path.exists() or not glob.has_magic(str(path)):
        return None
    else:
        root = next(parent for parent in path.parents if parent.is_dir() or not glob.has_magic(str(parent)))
        pattern = str(path.relative_to(root))
    names = sorted(glob.glob(pattern, root_dir=root, recursive=True), key=lambda name: Path(name).parts)  # noqa: PTH207
    return {name: root / name for name in names if is_data(name) and (root / name).is_file()}


def is_data(name: str) -> bool:
    return not any(part.startswith((".", "_", "~$")) or part == "Thumbs.db" for part in Path(name).parts)
