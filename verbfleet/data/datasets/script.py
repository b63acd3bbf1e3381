"""How an emitted module that uses datasets takes its inputs and gives its outputs."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from verbfleet.data.datasets.database import DATABASE, Database
from verbfleet.data.datasets.files import read_input
from verbfleet.data.datasets.pages import read_page
from verbfleet.data.datasets.partitions import as_one_file, merge
from verbfleet.data.datasets.values import InputFile, manifest_of
from verbfleet.data.formats.folders import files_at
from verbfleet.data.script import Ports
from verbfleet.data.steps import StepFailure

MAX_BYTES = 100 << 30


class DatasetPorts(Ports):
    @contextmanager
    def opened(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory() as scratch, closing(Database(scratch)) as database:
            token = DATABASE.set(database)
            try:
                yield
            finally:
                DATABASE.reset(token)

    def from_value(self, value: Any, port_type: str) -> Any:
        if port_type not in ("dataset", "file"):
            return super().from_value(value, port_type)
        path = Path(DATABASE.get().new_path())
        path.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8", newline="")
        return self.from_file(path, port_type)

    def from_file(self, path: Path, port_type: str, encoding: str = "") -> Any:
        if port_type not in ("dataset", "file"):
            return super().from_file(path, port_type, encoding)
        if (paths := files_at(path)) is None:
            file = InputFile(str(path), "auto", MAX_BYTES)
            return file if port_type == "file" else read_input(file)
        if not paths:
            raise StepFailure(f"there are no files at {path}")
        files = [InputFile(str(one), "auto", MAX_BYTES) for one in paths.values()]
        return files if port_type == "file" else merge(list(map(read_input, files)), list(paths))

    def to_value(self, value: Any, port_type: str) -> Any:
        if port_type != "dataset":
            return super().to_value(value, port_type)
        return read_page(DATABASE.get(), value, 0, value.rows)

    def to_printed(self, name: str, value: Any, port_type: str, folder: Path | None) -> Any:
        if port_type != "dataset":
            return super().to_printed(name, value, port_type, folder)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(as_one_file(value).paths[0], folder / f"{name}.parquet")
        return manifest_of(value)
