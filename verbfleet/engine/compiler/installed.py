"""Digests of the code that decides what a run gives, as it is on disk."""

from dataclasses import dataclass
from pathlib import Path

from verbfleet.engine.compiler.catalog import PACKAGE
from verbfleet.schemas.canonical import JsonObject, canonical, sha256

PINNED_FOLDERS = ("data", "engine/compiler", "engine/run", "schemas/canonical.py")


@dataclass(frozen=True)
class InstalledCode:
    files: dict[str, str]
    """Each file's digest, by its path within the package."""

    @classmethod
    def measure(cls, folders: tuple[str, ...] = PINNED_FOLDERS) -> "InstalledCode":
        roots = [PACKAGE / folder for folder in folders]
        paths = (path for root in roots for path in (root, *root.rglob("*")) if _counts(path))
        return cls({path.relative_to(PACKAGE).as_posix(): _file_digest(path) for path in sorted(paths)})

    @property
    def sha256(self) -> str:
        return sha256(b"pack-code-v1\0" + canonical(sorted(self.files.items())))

    @property
    def tool_code(self) -> JsonObject:
        return {"path": PACKAGE.name, "files": len(self.files), "sha256": self.sha256}

    def folder(self, name: str) -> "InstalledCode":
        return InstalledCode(
            {path: sha for path, sha in self.files.items() if f"{path}/".startswith(f"{name}/")}
        )


def _counts(path: Path) -> bool:
    return path.is_file() and path.parent.name != "__pycache__" and path.name != ".DS_Store"


def _file_digest(path: Path) -> str:
    return sha256(path.read_bytes().replace(b"\r\n", b"\n"))
