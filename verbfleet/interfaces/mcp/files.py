"""Tools that hand a file over."""

import base64
import io
from pathlib import Path
from typing import BinaryIO, Literal

from verbfleet.errors import Refusal, file_errors
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Tool
from verbfleet.schemas.base import Ref
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.inputs import FileFormat

HEAD_BYTES = 1500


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
        path = Path(self.path)
        with file_errors("read", path):
            if not path.is_file():
                raise Refusal(f"there is no file {path.absolute()}", code="file_unreadable")
            file = path.open("rb")
        with file:
            return _uploaded(transport, file, format_of(path))


def _uploaded(transport: Transport, file: BinaryIO, file_format: FileFormat) -> JsonObject:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    found: JsonObject = {"input": {"$blob": transport.upload(file), "format": file_format}}
    return found if b"\0" in head else found | {"head": head.decode(errors="replace")}
