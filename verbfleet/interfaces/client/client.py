"""The Python client: submit, wait, fetch outputs."""

import io
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO, Self

from pydantic import BaseModel

from verbfleet.data.formats.folders import files_at
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import Conflict, Refusal, TooLarge, file_errors
from verbfleet.interfaces.client.connect import connect
from verbfleet.interfaces.client.frames import Library, is_frame, read_frame, write_frame
from verbfleet.interfaces.client.outputs import TABLES, Outputs, RecordsFormat
from verbfleet.interfaces.client.pipelines import PipelineCalls
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, compact, require_json
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.schemas.documents import read_document
from verbfleet.schemas.inputs import MAX_FILES, BlobRef, FileFormat, RunInputs
from verbfleet.schemas.inputs import format_of as format_of
from verbfleet.schemas.job import EntryWithValue, Erased, Job, JobFilter, State
from verbfleet.settings import load_settings
from verbfleet.store.blobs.file_digests import FileDigests

UPLOAD_ABOVE_BYTES = 256 << 10
"""Larger literal inputs go to the blob store, which keeps job rows small and spares sending them twice."""
UPLOADS_AT_ONCE = 4

RECIPE_FIELDS = ("recipe", "baseline", "variant")
DATASET_NODES = ("sql.query", "validate.query", "ingest.dataset")
INPUT_FIELDS = ("inputs", "example_inputs")


class Client(PipelineCalls):
    """Talks to the fleet that the `VERBFLEET_*` variables describe; keyword arguments override them.

    With `url` it goes through the HTTP API, and with `broker_url` straight to the workers' database and
    broker. With neither, jobs run in this process.
    """

    def __init__(self, *, actor: str | None = None, **settings: Any) -> None:
        self._settings = load_settings(**settings)
        self._transport, self._close = connect(self._settings, actor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def submit(self, verb: str, request: Mapping[str, Any] | BaseModel | None = None) -> Job:
        """Have a request accepted, without waiting for it.

        A `Path` may stand for a recipe or an input and, in the request of a pack's verb, for any `BlobRef`.
        """
        return self._transport.submit(verb, self._request_for(verb, request or {}))

    def wait(
        self, job: Job | str, *, timeout: float | None = None, watch: Callable[[Job], None] | None = None
    ) -> Job:
        """The job once it has ended or asks a question. `watch` sees it on the way.

        Raises TimeoutError after `timeout` seconds; the job goes on.
        """
        if isinstance(job, Job) and job.ended:
            return job
        found = self._transport.wait(_id(job), timeout, watch)
        if not found.settled:
            raise TimeoutError(f"job {found.id} is still {found.state} after {timeout} seconds")
        return found

    def run(
        self,
        recipe: str | Path | Mapping[str, Any],
        inputs: str | Mapping[str, Any] | None = None,
        *,
        use_cache: bool = True,
        write: Sequence[Mapping[str, Any]] = (),
        timeout: float | None = None,
    ) -> Job:
        """Submit `run-recipe` and wait. See `job.succeeded` and `job.error` for how it went.

        An input is a JSON value, a `Path`, a Polars, pandas or Arrow table, or a `$source`.
        `write` lists outputs to write through connections, each `{output, to, target, mode, keys}`.
        """
        request: JsonObject = {"recipe": recipe, "inputs": inputs, "use_cache": use_cache}
        request |= {"write": [dict(each) for each in write]} if write else {}
        return self.wait(self.submit("run-recipe", request), timeout=timeout)

    def job(self, job: Job | str) -> Job:
        return self._transport.job(_id(job))

    def jobs(
        self,
        *,
        state: State | None = None,
        verb: str | None = None,
        parent_id: str | None = None,
        limit: int = 50,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        actor: str | None = None,
        since: date | None = None,
        until: date | None = None,
        failed: bool | None = None,
    ) -> list[Job]:
        """The newest jobs that match.

        Each word of `search` is in a job's title, verb, sender or labels, or begins its id. `since` and
        `until` are datetimes or whole days, in UTC unless they have a zone. `failed` includes blocked jobs.
        """
        wanted = JobFilter(state=state, verb=verb, parent_id=parent_id, labels=labels, search=search)
        wanted |= JobFilter(actor=actor, since=since, until=until, failed=failed)
        found: list[Job] = []
        cursor = None
        while len(found) < limit and (cursor or not found):
            size = min(limit - len(found), 100)
            page = self._transport.jobs(limit=size, cursor=cursor, **wanted)
            if not page.jobs:
                break
            found += page.jobs
            cursor = page.next_cursor
        return found

    def answer(self, job: Job | str, answer: Any, *, question_id: str | None = None) -> Job:
        """Answer the question that `job` shows, or with `question_id` any of its own or its children's.

        Such an answer fits no other question, and sending it again changes nothing. Given only a job's id,
        it goes to whatever question is open.
        """
        document = answer.model_dump(mode="json", by_alias=True) if isinstance(answer, BaseModel) else answer
        if question_id is None and isinstance(job, Job) and job.question and job.question.id:
            try:
                return self._transport.answer(job.id, document, job.question.id)
            except Conflict:
                # Programs written for 0.1.0 send a built-in verb's next draft with the same stale `job`.
                if "." in job.verb or job.question.role != "submit":
                    raise
        return self._transport.answer(_id(job), document, question_id)

    def entries(self, job: Job | str) -> list[EntryWithValue]:
        """A workflow's whole journal, with each step's result and each answer."""
        found: list[EntryWithValue] = []
        while page := self._transport.entries(_id(job), found[-1].position if found else 0):
            found += page
        return found

    def cancel(self, job: Job | str) -> Job:
        return self._transport.cancel(_id(job))

    def retry(self, job: Job | str) -> Job:
        return self._transport.retry(_id(job))

    def erase(self, job: Job | str) -> Erased:
        """Cancel a job and delete it for good, with its children and the data that only it needed."""
        return self._transport.erase(_id(job))

    def erase_scope(self, scope: str) -> Erased:
        """Cancel and delete everything in this client's own scope, which must be named."""
        return self._transport.erase_scope(scope)

    def connections(self) -> list[Connection]:
        return self._transport.connections()

    def add_connection(
        self,
        name: str,
        url: str | os.PathLike[str],
        *,
        password_env: str | None = None,
        header: str | None = None,
        writable: bool = False,
    ) -> Connection:
        """Name a database, bucket, folder or web address for this scope, in place of any of that name.

        `password_env` names the workers' variable that holds its secret.
        """
        given = {"name": name, "url": os.fspath(url), "password_env": password_env, "header": header}
        return self._transport.add_connection(
            NewConnection.parse(given | {"writable": writable}, "the connection")
        )

    def remove_connection(self, name: str) -> Connection:
        return self._transport.remove_connection(name)

    def outputs(self, job: Job | str) -> dict[str, dict[str, Any]]:
        """Every terminal output of a run, by step and port, however large."""
        outputs: dict[str, dict[str, Any]] = self._outputs(job).value()
        return outputs

    def output(self, job: Job | str, name: str) -> Any:
        """One output, by `step.port` or, where that is enough, by port. A dataset's is its manifest."""
        return self._outputs(job).value(name)

    def to_polars(self, job: Job | str, name: str = "rows") -> Any:
        """A `dataset` or `records` output as a Polars DataFrame."""
        return self._frame(job, name, "polars")

    def to_pandas(self, job: Job | str, name: str = "rows") -> Any:
        """Likewise as a pandas DataFrame, which needs pandas and pyarrow."""
        return self._frame(job, name, "pandas")

    def to_arrow(self, job: Job | str, name: str = "rows") -> Any:
        """Likewise as a pyarrow Table."""
        return self._frame(job, name, "pyarrow")

    def save_outputs(
        self, job: Job | str, folder: str | Path, *, records_format: RecordsFormat | None = None
    ) -> list[Path]:
        """Write `outputs.json`, whose SHA-256 is the receipt's, and a readable file per output.

        Unless a format is named, records are written as CSV, and datasets as Parquet.
        """
        return self._outputs(job).save(Path(folder), records_format)

    def export_receipt(self, job: Job | str, path: str | Path) -> None:
        """Write a run's bundle, which `verbfleet receipt verify` checks offline."""
        from verbfleet.interfaces.client.receipts import export_bundle

        export_bundle(self._transport, _id(job), Path(path))

    def noun(self, pin: str) -> Any:
        """The stored document that a pin names."""
        return json.loads(self._transport.noun(pin))

    def upload(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        file_format: FileFormat | None = None,
        *,
        dataset: bool = False,
    ) -> JsonObject:
        """Store a file, and return the value that stands for it among a run's inputs.

        One that a SQL step is to read may be as large as a `dataset`, and so may any Parquet file. A folder
        or a glob gives one dataset, with a partition for each file.
        """
        if not isinstance(file, str | os.PathLike):
            pin = self._transport.upload(file, dataset=dataset or file_format == "parquet")
            return {"$blob": pin, "format": file_format or "auto"}
        path = Path(file)
        if (paths := files_at(path)) is not None:
            require_files(path, paths)
            files = _each(lambda one: self.upload(one, file_format, dataset=True), paths.values(), True)
            return {"$blobs": [file | {"name": name[-200:]} for file, name in zip(files, paths, strict=True)]}
        with file_errors("read", path):
            stream = path.open("rb")
        with stream:
            digests, before = FileDigests(self._settings.home), os.fstat(stream.fileno())
            file_format = file_format or format_of(path)
            if (known := digests.get(before)) and self._transport.keep_blob(known):
                return {"$blob": known, "format": file_format}
            uploaded = self.upload(stream, file_format, dataset=dataset)
            digests.put(before, os.fstat(stream.fileno()), uploaded["$blob"])
            return uploaded

    def download(self, blob: BlobRef | Mapping[str, Any]) -> bytes:
        """The content of a stored file, such as one that a workflow's product names."""
        return b"".join(self._transport.blob(blob.blob if isinstance(blob, BlobRef) else blob["$blob"]))

    def _request_for(self, verb: str, request: Mapping[str, Any] | BaseModel) -> JsonObject:
        if isinstance(request, BaseModel) or "." in verb:
            return dict(self._with_files(request))
        return self._prepared(request)

    def _with_files(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return self.upload(value) | {"name": clip(Path(value).name, 200)}
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", by_alias=True)
        if isinstance(value, Mapping):
            return {key: self._with_files(item) for key, item in value.items()}
        return [self._with_files(item) for item in value] if isinstance(value, list | tuple) else value

    def _outputs(self, job: Job | str) -> Outputs:
        return Outputs(job if isinstance(job, Job) and job.ended else self.job(job), self._transport)

    def _frame(self, job: Job | str, name: str, library: Library) -> Any:
        outputs = self._outputs(job)
        if (port_type := outputs.port(name).port_type) not in TABLES:
            raise Refusal(f"only a dataset or records can be a table, and {name} is {port_type}")
        with tempfile.TemporaryDirectory(prefix="verbfleet-") as folder:
            outputs.write(name, path := Path(folder) / "table", "parquet")
            return read_frame(path, library)

    def _prepared(self, request: Mapping[str, Any]) -> JsonObject:
        prepared = dict(request)
        for key in RECIPE_FIELDS:
            if isinstance(request.get(key), Path):
                prepared[key] = read_document(request[key], self._settings.max_request_bytes)
        dataset = any(may_read_datasets(prepared.get(key)) for key in RECIPE_FIELDS)
        for key, value in request.items():
            if key in INPUT_FIELDS:
                prepared[key] = self._with_uploads(value, dataset)
            elif key == "cases" and isinstance(value, Mapping):
                prepared[key] = {
                    name: self._with_uploads(case, dataset, len(value)) for name, case in value.items()
                }
            elif key == "cases" and isinstance(value, list):
                prepared[key] = [self._with_uploads(case, dataset, len(value)) for case in value]
        return prepared

    def _with_uploads(self, inputs: Any, dataset: bool, cases: int = 1) -> Any:
        if RunInputs.is_spelled_out(inputs):
            return {**inputs, "inputs": self._with_uploads(inputs["inputs"], dataset, cases)}
        if not isinstance(inputs, Mapping):
            return inputs
        limit = min(UPLOAD_ABOVE_BYTES, self._settings.max_request_bytes // (2 * cases * len(inputs) or 1))
        has_files = sum(isinstance(value, os.PathLike) for value in inputs.values()) > 1
        values = _each(
            lambda port: self._inline_or_uploaded(port, inputs[port], dataset, limit), inputs, has_files
        )
        return dict(zip(inputs, values, strict=True))

    def _inline_or_uploaded(self, port: str, value: Any, dataset: bool, limit: int) -> Any:
        if isinstance(value, os.PathLike):
            return self.upload(value, dataset=dataset)
        if is_frame(value):
            with tempfile.TemporaryDirectory(prefix="verbfleet-") as folder:
                write_frame(value, path := Path(folder) / "table.parquet", f"input {port!r}")
                return self.upload(path)
        require_json(value, f"input {port!r}")
        data = value.encode() if isinstance(value, str) else compact(value)
        if len(data) <= limit or (isinstance(value, dict) and value.keys() & {"$blob", "$blobs"}):
            return value
        return self.upload(io.BytesIO(data), "string" if isinstance(value, str) else "value", dataset=dataset)


def may_read_datasets(recipe: Any) -> bool:
    """Chooses the limit of an upload. The run holds each input to the limit of its own port."""
    if not isinstance(recipe, Mapping):
        return isinstance(recipe, str) and recipe not in bundled_recipes()
    steps = recipe["steps"] if isinstance(recipe.get("steps"), list) else []
    found = (isinstance(s, Mapping) and ("sql" in s or s.get("node_id") in DATASET_NODES) for s in steps)
    return any(found) or may_read_datasets(recipe.get("recipe"))


def _each(upload: Callable[[Any], Any], items: Iterable[Any], at_once: bool) -> list[Any]:
    if not at_once:
        return list(map(upload, items))
    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        return list(pool.map(upload, items))


def require_files(path: Path, found: Collection[str]) -> None:
    if not found:
        cause = f"the folder {path} holds no files" if path.is_dir() else f"no file matches {path}"
        raise Refusal(cause, code="file_unreadable")
    if len(found) > MAX_FILES:
        raise TooLarge(f"{path} has {len(found):,} files, and one input takes at most {MAX_FILES:,}")


def _id(job: Job | str) -> str:
    return job.id if isinstance(job, Job) else job
