"""Where a pack's node code lies, so that a sandbox may read it and can tell if it has changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PackCode:
    name: str
    module: str
    """The one that declares its nodes."""
    root: str
    """Its top-level package."""
    sha256: str
    """Of the files under `root`, when the worker loaded the pack."""
    libraries: tuple[str, ...] = ()
    """The packages and modules that it depends on."""

    @property
    def for_child(self) -> list[str]:
        """The arguments of `data.pack_nodes.import_nodes`."""
        return [self.name, self.module, self.root, self.sha256]


def files_digest(root: Path) -> str:
    """Of a file, or of every file under a folder, by its path there."""
    hasher = hashlib.sha256()
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        name = path.relative_to(root.parent)
        if path.is_file() and not any(part == "__pycache__" or part.startswith(".") for part in name.parts):
            with path.open("rb") as file:
                hasher.update(
                    name.as_posix().encode(errors="replace")
                    + b"\0"
                    + hashlib.file_digest(file, "sha256").digest()
                )
    return hasher.hexdigest()
