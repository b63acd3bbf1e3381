"""A test case, whatever it was written in, and where it came from."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator
from verbfleet import BlobRef

from case_planner.base import Model, digest

SourceType = Literal["local-file", "paste", "remote-case", "planId"]


class Source(Model):
    """Where one or more cases are."""

    source_type: SourceType
    file: BlobRef | None = None
    """For `local-file`: Markdown, Gherkin, CSV or xlsx, as its name says."""
    text: str | None = None
    """For `paste`: Markdown, Gherkin or rows copied from a spreadsheet."""
    id: str | None = Field(default=None, coerce_numbers_to_str=True)
    """For `remote-case` and `planId`: the id in the case system. For `paste`: a name for the case."""
    encoding: str | None = None
    """Of a text file, if it is not UTF-8 and is misread."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = {"local-file": "file", "paste": "text"}.get(self.source_type, "id")
        if getattr(self, needed) is None:
            raise ValueError(f"a source of the type {self.source_type} needs `{needed}`")
        return self


class CaseSource(Model):
    source_type: SourceType = "paste"
    name: str = ""
    """The file's name with no folder, or the id that was asked of the case system."""


class Step(Model):
    text: str
    expected: list[str] = []


class Case(Model):
    id: str = ""
    title: str = ""
    preconditions: list[str] = []
    steps: list[Step] = []
    expected: list[str] = []
    notes: list[str] = []
    """Whatever else the case says, such as its test data or priority."""
    source: CaseSource = CaseSource()
    problem: str | None = None
    """Why it cannot be planned."""

    @property
    def passages(self) -> list[str]:
        steps = [text for step in self.steps for text in (step.text, *step.expected)]
        return [self.title, *self.preconditions, *steps, *self.expected, *self.notes]

    @property
    def key(self) -> str:
        """The same for the same words under the same id, wherever they are kept."""
        return digest(self.model_dump(exclude={"source"}))


def folder_name(case_id: str) -> str:
    """A case's id as a name that every file system takes, and that stays inside its folder."""
    name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", case_id).strip(". ")
    if len(name.encode()) > 150:
        name = f"{name.encode()[:140].decode(errors='ignore')}-{digest(case_id)[:8]}"
    return name or "case"
