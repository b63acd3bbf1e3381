"""What a run is given."""

from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from verbfleet.schemas.base import Document, Pin
from verbfleet.schemas.canonical import JsonObject

FileFormat = Literal["auto", "text", "csv", "json", "jsonl", "parquet", "xlsx", "string", "value"]
"""The last two are a literal that was too large to send inline: exact UTF-8 text, and any other JSON."""

MAX_FILES = 10_000
FORMATS: dict[str, FileFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


class BlobRef(Document):
    """A stored file, in place of a value. `Client.upload` and `flow.save` make one."""

    blob: Pin = Field(alias="$blob")
    format: FileFormat = "auto"
    name: Annotated[str, Field(max_length=200)] | None = None
    """A file name for people, such as `plan.png`."""

    model_config = ConfigDict(serialize_by_alias=True)


class ManyFiles(Document):
    """One dataset, with a partition for each file."""

    files: Annotated[list[BlobRef], Field(alias="$blobs", min_length=1, max_length=MAX_FILES)]


class RunInputs(Document):
    inputs: JsonObject
    """A value or an uploaded file for each entry port, by `port` or `step.port`."""
    synthetic: bool
    contains_personal_data: bool
    """Keeps the run out of the shared cache."""
    recipe_id: Annotated[str, Field(max_length=120)] = ""
    source: Annotated[str, Field(max_length=600)] = ""

    @classmethod
    def read(cls, document: Any) -> "RunInputs":
        """Take either this document or a bare map of values by port."""
        if not cls.is_spelled_out(document):
            document = {"inputs": document, "synthetic": False, "contains_personal_data": False}
        return cls.parse(document, "inputs", code="execution_input_invalid")

    @staticmethod
    def is_spelled_out(document: Any) -> bool:
        return isinstance(document, dict) and {"inputs", "synthetic", "contains_personal_data"} <= set(
            document
        )


def format_of(path: str | PurePath) -> FileFormat:
    return FORMATS.get(PurePath(PurePath(path).name.lower().removesuffix(".gz")).suffix, "auto")


def blobs_in(document: Any) -> list[BlobRef]:
    """The stored files that a document names at any depth, each once."""
    if isinstance(document, dict) and "$blob" in document:
        with suppress(ValidationError):
            return [BlobRef.model_validate(document)]
    items = (
        document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    )
    return list({(blob.blob, blob.name): blob for item in items for blob in blobs_in(item)}.values())
