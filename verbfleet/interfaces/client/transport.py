"""What the client needs from a fleet, whether it reaches it directly or over HTTP."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol, Unpack

from verbfleet.interfaces.client.pipelines import Pipelines
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import EntryWithValue, Erased, Job, JobFilter, JobPage
from verbfleet.schemas.packs import VerbInfo, WorkerPacks
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignedReceipt


class Transport(Protocol):
    """One caller's view of one scope. Whatever belongs to another scope is `NotFound`."""

    def submit(self, verb: str, request: JsonObject) -> Job: ...

    def job(self, job_id: str) -> Job: ...

    def wait(self, job_id: str, timeout: float | None, watch: Callable[[Job], None] | None = None) -> Job:
        """The job once it has settled, or as it stands at the timeout. `watch` sees it meanwhile."""

    def jobs(self, *, limit: int = 50, cursor: str | None = None, **wanted: Unpack[JobFilter]) -> JobPage:
        """Newest first."""

    def verbs(self) -> list[VerbInfo]: ...

    def packs(self) -> list[WorkerPacks]: ...

    def pack_recipes(self) -> dict[str, JsonObject]: ...

    def entries(self, job_id: str, after: int = 0) -> list[EntryWithValue]: ...

    def answer(self, job_id: str, value: Any, question_id: str | None = None) -> Job: ...

    def cancel(self, job_id: str) -> Job: ...

    def retry(self, job_id: str) -> Job: ...

    def erase(self, job_id: str) -> Erased: ...

    def erase_scope(self, scope: str) -> Erased: ...

    def connections(self) -> list[Connection]: ...

    def add_connection(self, new: NewConnection) -> Connection: ...

    def remove_connection(self, name: str) -> Connection: ...

    def put_noun(self, document: Any) -> str: ...

    def noun(self, pin: str) -> bytes: ...

    def upload(self, stream: BinaryIO, *, dataset: bool = False) -> str:
        """A file that is to be read as a `dataset` has a larger limit."""

    def keep_blob(self, pin: str) -> bool:
        """Whether the file is stored, and so need not be uploaded again."""

    def blob(self, pin: str) -> Iterator[bytes]: ...

    def dataset_rows(self, job_id: str, name: str, offset: int, limit: int) -> list[JsonObject]: ...

    def save_dataset(self, job_id: str, name: str, file_format: str, path: Path) -> None:
        """Write a run's dataset as CSV or JSON Lines."""

    def parse_queries(self, texts: Sequence[str]) -> dict[str, JsonObject]:
        """What the compiler needs to know of each query."""

    def nodes(self) -> list[Contract]: ...

    def adopt(self, review_pin: str) -> Contract: ...

    def quarantine(self, node_id: str) -> Contract: ...

    @property
    def pipelines(self) -> Pipelines: ...

    def receipt(self, job_id: str) -> SignedReceipt: ...

    def receipts(
        self, digest: str, *, by: DigestKind | None = None, limit: int = 50
    ) -> list[SignedReceipt]: ...

    def public_keys(self) -> list[RecordedKey]: ...
