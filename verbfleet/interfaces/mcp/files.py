"""Tools that hand a file over."""

import base64
import hashlib
import io
import os
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from pydantic import Field

from verbfleet.errors import Refusal, file_errors
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.client.outputs import TABLES, Outputs, RecordsFormat
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Tool
from verbfleet.schemas.base import Ref
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.inputs import FileFormat

HEAD_BYTES = 1500
PIECE_BYTES = 15_000


class UploadContent(Tool):
    """Store a file from its content. Use the result's `input` as the value of a port in a verb's `inputs`.
    CSV, text, JSON, JSON Lines, Parquet and xlsx are read, gzipped or not.
    """

    tool_name = "upload-content"
    read_only = False

    name: Ref
    """The file's name, such as sales.csv. Its ending gives the format."""
    content: str
    encoding: Literal["text", "base64"] = "text"

    def call(self, transport: Transport) -> JsonObject:
        return _uploaded(transport, io.BytesIO(self._data()), format_of(Path(self.name)))

    def _data(self) -> bytes:
        if self.encoding == "text":
            return self.content.encode()
        try:
            return base64.b64decode("".join(self.content.split()), validate=True)
        except ValueError as error:
            raise Refusal(f"the content is not base64: {error}") from None


class UploadFile(Tool):
    """Store a file from this machine, of any size up to the fleet's limit, and see its first lines. Use the
    result's `input` as the value of a port in a verb's `inputs`. CSV, text, JSON, JSON Lines, Parquet and
    xlsx are read, gzipped or not.
    """

    tool_name = "upload-file"
    read_only = False

    path: str
    """An absolute path."""

    def call(self, transport: Transport) -> JsonObject:
        return upload_path(transport, self.path)


class SaveOutput(Tool):
    """Write one of a finished run's outputs to a new file on this machine, however large it is."""

    tool_name = "save-output"
    read_only = False

    job_id: Ref
    name: Ref
    """`step.port`, or the port alone where only one step has it."""
    path: str
    """An absolute path. Its ending gives the format: .parquet, .csv, .jsonl or .xlsx for rows, and .png or
    .svg for a chart."""

    def call(self, transport: Transport) -> JsonObject:
        outputs, path = Outputs(transport.job(self.job_id), transport), Path(self.path)
        formats: dict[str, RecordsFormat] = {f".{name}": name for name in ("parquet", "csv", "jsonl", "xlsx")}
        if outputs.port(self.name).port_type in TABLES and path.suffix.lower() not in formats:
            raise Refusal(f"end the path with one of {', '.join(formats)}")
        if os.path.lexists(path):
            raise Refusal(f"{path} exists already; choose another path", code="file_unwritable")
        with file_errors("write", path):
            if path.suffix.lower() in (".png", ".svg"):
                path.write_bytes(
                    outputs.picture(self.name, "png" if path.suffix.lower() == ".png" else "svg")
                )
            else:
                outputs.write(self.name, path, formats.get(path.suffix.lower(), "csv"))
            return {"path": str(path.absolute()), "size": path.stat().st_size}


class DownloadDataset(Tool):
    """A dataset's Parquet file in base64, a piece at a time, and its `url` on the HTTP API, which gives it
    whole. To look at its rows, use preview-output.
    """

    tool_name = "download-dataset"

    job_id: Ref
    name: Ref
    """`step.port`, or the port alone where only one step has it."""
    offset: Annotated[int, Field(ge=0)] = 0
    """Bytes to skip: the `next_offset` of the piece before."""

    def call(self, transport: Transport) -> JsonObject:
        outputs = Outputs(transport.job(self.job_id), transport)
        if (port := outputs.port(self.name)).port_type != "dataset":
            raise Refusal(f"{self.name} is {port.port_type}, not a dataset; read it with preview-output")
        piece, seen, digest = b"", 0, hashlib.sha256()
        part, *others = port.value["parts"]
        for chunk in outputs.parquet(self.name):
            piece += chunk[max(self.offset - seen, 0) : max(self.offset + PIECE_BYTES - seen, 0)]
            seen += len(chunk)
            if others:  # The partitions were joined into a file that no manifest describes.
                digest.update(chunk)
                part = {"pin": f"sha256:{digest.hexdigest()}", "size": seen}
            elif seen >= self.offset + PIECE_BYTES:
                break
        end = self.offset + len(piece)
        return {
            **part,
            "url": f"/v1/jobs/{self.job_id}/outputs/{self.name}?format=parquet",
            "base64": base64.b64encode(piece).decode(),
            "next_offset": end if end < part["size"] else None,
        }


def upload_path(transport: Transport, name: str) -> JsonObject:
    path = Path(name)
    with file_errors("read", path):
        if not path.is_file():
            raise Refusal(f"there is no file {path.absolute()}", code="file_unreadable")
        file = path.open("rb")
    with file:
        return _uploaded(transport, file, format_of(path))


def _uploaded(transport: Transport, file: BinaryIO, file_format: FileFormat) -> JsonObject:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    found: JsonObject = {"input": {"$blob": transport.upload(file, dataset=True), "format": file_format}}
    return found if b"\0" in head else found | {"head": head.decode(errors="replace")}
