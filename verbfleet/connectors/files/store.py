"""What a folder and a bucket have in common, and which files a path names in one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import BinaryIO, NamedTuple

from verbfleet.connectors.link import SOURCE_NOT_FOUND, Link
from verbfleet.data.formats.folders import is_data
from verbfleet.errors import TooLarge
from verbfleet.schemas.inputs import MAX_FILES

_WILD = re.compile(r"[*?\[]")


class File(NamedTuple):
    name: str
    """Its path under the connection's URL."""
    size: int
    version: str | None
    """Another for any other content. None if that cannot be promised."""


class FileStore(ABC):
    def __init__(self, link: Link) -> None:
        self.link = link

    @abstractmethod
    def find(self, name: str) -> File | None: ...

    @abstractmethod
    def walk(self, folder: str, start: str, depth: int | None) -> Iterator[File]:
        """The files up to `depth` levels below `folder`, whose names from there on begin with `start`."""

    @abstractmethod
    def open(self, file: File) -> AbstractContextManager[BinaryIO]:
        """Raises `ConnectionFailed` if the file has changed since it was found."""

    @abstractmethod
    def staged(self, name: str, content: BinaryIO, key: str) -> AbstractContextManager[Callable[[], None]]:
        """Gives the function that makes the file appear. If that is not called, nothing is left."""

    def matching(self, path: str) -> File | list[File]:
        """The file of that very name, or else those of a folder or glob, in name order."""
        name = checked_path(self.link, path)
        if name and not path.endswith("/") and (file := self.find(name)):
            return file
        parts = name.split("/") if name else []
        may_be_folder = path.endswith("/") or not _WILD.search(name)
        if may_be_folder and (found := self._matching(parts, ["**"])):
            return found
        if _WILD.search(name):
            fixed = next(place for place, part in enumerate(parts) if _WILD.search(part))
            if found := self._matching(parts[:fixed], [*parts[fixed:], *["**"] * path.endswith("/")]):
                return found
        what = "no file matches" if _WILD.search(name) else "there is no file at"
        raise self.link.refusal(f"{what} {path!r} in {self.link.connection.url}", SOURCE_NOT_FOUND)

    def _matching(self, fixed: Sequence[str], pattern: Sequence[str]) -> list[File]:
        found, depth = [], None if "**" in pattern else len(pattern)
        for file in self.walk("/".join(fixed), _WILD.split(pattern[0])[0], depth):
            self.link.pulse()
            below = file.name.split("/")[len(fixed) :]
            if _matches(below, pattern) and is_data("/".join(below)):
                found.append(file)
                if len(found) > MAX_FILES:
                    raise TooLarge(f"the path names more than {MAX_FILES:,} files; give a narrower one")
        return sorted(found, key=lambda file: file.name.split("/"))


def checked_path(link: Link, path: str) -> str:
    """In its plain form, with no `.` and no doubled or closing slash."""
    if path.startswith("/") or ".." in re.split(r"[/\\]", path) or "://" in path:
        raise link.outside(path)
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """`*` stays within a folder, and `**` stands for any number of folders."""
    reached = {0}
    for wanted in [*pattern, "*"] if pattern[-1] == "**" else pattern:
        if wanted == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], wanted)}
    return len(parts) in reached
