"""The transport through the HTTP API."""

import hashlib
import io
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Unpack
from urllib.parse import quote

import httpx

from verbfleet.errors import Misconfigured, NotFound, Refusal, Unavailable
from verbfleet.interfaces.client.http_errors import error_of
from verbfleet.interfaces.client.http_pipelines import HttpPipelines
from verbfleet.schemas.canonical import JsonObject, compact, require_json
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import EntryWithValue, Erased, Job, JobFilter, JobPage
from verbfleet.schemas.packs import VerbInfo, WorkerPacks
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignedReceipt
from verbfleet.schemas.traceparent import current_traceparent
from verbfleet.settings import Settings

CHUNK_BYTES = 1 << 20
HOLD_SECONDS = 25.0
"""How long one request waits for a job: under the 30 s at which proxies tend to give up."""
WATCH_SECONDS = 0.5
TIMEOUT = httpx.Timeout(120, connect=5)
_CUT_OFF = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)


class HttpTransport:
    """Threads may share one."""

    def __init__(self, url: str, settings: Settings, actor: str | None) -> None:
        self._url = _base_url(url)
        self._outage_seconds = 2 * settings.lease_seconds
        self._http = httpx.Client(
            base_url=self._url.copy_with(path=self._url.path.rstrip("/") + "/v1/"),
            headers=_credentials(settings, actor),
            timeout=TIMEOUT,
            limits=httpx.Limits(max_connections=None),
        )
        self.pipelines = HttpPipelines(self._call, _json)

    def close(self) -> None:
        self._http.close()

    def submit(self, verb: str, request: JsonObject) -> Job:
        meta = request.get("meta")
        has_key = isinstance(meta, dict) and meta.get("idempotency_key") is not None
        headers = {} if has_key else {"Idempotency-Key": str(uuid.uuid4())}
        return self._job("POST", "verbs", verb, content=_json(request, "the request"), headers=headers)

    def job(self, job_id: str) -> Job:
        return self._job("GET", "jobs", job_id)

    def wait(self, job_id: str, timeout: float | None, watch: Callable[[Job], None] | None = None) -> Job:
        """Rides out a restart of the server, or an outage behind it, of up to two leases."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        read_at = time.monotonic()
        while True:
            hold = min(WATCH_SECONDS if watch else HOLD_SECONDS, max(deadline - time.monotonic(), 0))
            asked_at = time.monotonic()
            try:
                job = self._job("GET", "jobs", job_id, params={"wait": f"{hold:.3f}"})
                read_at = time.monotonic()
            except Unavailable:
                if time.monotonic() > min(deadline, read_at + self._outage_seconds):
                    raise
            else:
                if job.settled or time.monotonic() >= deadline:
                    return job
                if watch is not None:
                    watch(job)
            time.sleep(max(asked_at + min(hold, WATCH_SECONDS) - time.monotonic(), 0))

    def jobs(self, *, limit: int = 50, cursor: str | None = None, **wanted: Unpack[JobFilter]) -> JobPage:
        given: dict[str, Any] = {**wanted, "limit": limit, "cursor": cursor}
        given["label"] = [f"{name}={value}" for name, value in (given.pop("labels", None) or {}).items()]
        return JobPage.model_validate_json(self._call("GET", "jobs", params=_query(given)).content)

    def verbs(self) -> list[VerbInfo]:
        return [VerbInfo.model_validate(verb) for verb in self._call("GET", "verbs").json()]

    def packs(self) -> list[WorkerPacks]:
        return [WorkerPacks.model_validate(each) for each in self._call("GET", "packs").json()]

    def pack_recipes(self) -> dict[str, JsonObject]:
        return dict(self._call("GET", "packs", "recipes").json())

    def entries(self, job_id: str, after: int = 0) -> list[EntryWithValue]:
        found = self._call("GET", "jobs", job_id, "entries", params={"after": after})
        return [EntryWithValue.model_validate(entry) for entry in found.json()]

    def answer(self, job_id: str, value: Any, question_id: str | None = None) -> Job:
        body, params = _json(value, "the answer"), _query({"question_id": question_id})
        # Sent twice, an answer that names no question might answer the job's next one as well.
        return self._job("POST", "jobs", job_id, "answer", content=body, params=params, resend=bool(params))

    def cancel(self, job_id: str) -> Job:
        return self._job("POST", "jobs", job_id, "cancel")

    def retry(self, job_id: str) -> Job:
        return self._job("POST", "jobs", job_id, "retry")

    def erase(self, job_id: str) -> Erased:
        return self._erase("jobs", job_id)

    def erase_scope(self, scope: str) -> Erased:
        return self._erase("scopes", scope)

    def connections(self) -> list[Connection]:
        return [Connection.model_validate(each) for each in self._call("GET", "connections").json()]

    def add_connection(self, new: NewConnection) -> Connection:
        body = _json(new.to_json(), "the connection")
        return Connection.model_validate_json(self._call("POST", "connections", content=body).content)

    def remove_connection(self, name: str) -> Connection:
        return Connection.model_validate_json(self._call("DELETE", "connections", name, resend=False).content)

    def put_noun(self, document: Any) -> str:
        return str(self._call("POST", "nouns", content=_json(document, "the document")).json()["pin"])

    def noun(self, pin: str) -> bytes:
        return self._call("GET", "nouns", pin).content

    def upload(self, stream: BinaryIO, *, dataset: bool = False) -> str:
        if stream.seekable() and (pin := self._stored_already(stream)):
            return pin
        headers = {"Content-Type": "application/octet-stream"}
        params = {"dataset": "true"} if dataset else {}
        reply = self._call(
            "POST", "blobs", content=_chunks(stream), headers=headers, params=params, resend=False
        )
        return str(reply.json()["pin"])

    def keep_blob(self, pin: str) -> bool:
        with self._reaching():
            return self._http.head(f"blobs/{pin}").is_success

    def blob(self, pin: str) -> Iterator[bytes]:
        return self._streamed(self._call("GET", "blobs", pin, stream=True))

    def dataset_rows(self, job_id: str, name: str, offset: int, limit: int) -> list[JsonObject]:
        window = {"offset": offset, "limit": limit}
        return list(self._call("GET", "jobs", job_id, "outputs", name, "rows", params=window).json()["rows"])

    def save_dataset(self, job_id: str, name: str, file_format: str, path: Path) -> None:
        options = {"params": {"format": file_format}, "timeout": httpx.Timeout(None, connect=5)}
        response = self._call("GET", "jobs", job_id, "outputs", name, stream=True, resend=True, **options)
        with path.open("wb") as file:
            file.writelines(self._streamed(response))

    def parse_queries(self, texts: Sequence[str]) -> dict[str, JsonObject]:
        found = self._call("POST", "queries", content=_json({"texts": list(texts)}, "the queries")).json()
        return dict(zip(texts, found, strict=True))

    def nodes(self) -> list[Contract]:
        return [Contract.from_json(node) for node in self._call("GET", "nodes").json()]

    def adopt(self, review_pin: str) -> Contract:
        return Contract.from_json(self._call("POST", "reviews", review_pin, "adopt").json())

    def quarantine(self, node_id: str) -> Contract:
        return Contract.from_json(self._call("POST", "nodes", node_id, "quarantine").json())

    def receipt(self, job_id: str) -> SignedReceipt:
        return SignedReceipt.model_validate_json(self._call("GET", "jobs", job_id, "receipt").content)

    def receipts(self, digest: str, *, by: DigestKind | None = None, limit: int = 50) -> list[SignedReceipt]:
        found = self._call("GET", "receipts", params=_query({"digest": digest, "by": by, "limit": limit}))
        return [SignedReceipt.model_validate(receipt) for receipt in found.json()]

    def public_keys(self) -> list[RecordedKey]:
        return [RecordedKey.model_validate(key) for key in self._call("GET", "keys").json()]

    def _stored_already(self, stream: BinaryIO) -> str | None:
        """Hashing a large file takes less time than sending it."""
        start = stream.tell()
        size = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)
        if size <= CHUNK_BYTES:
            return None
        digest = hashlib.sha256()
        for chunk in _chunks(stream):
            digest.update(chunk)
        stream.seek(start)
        pin = f"sha256:{digest.hexdigest()}"
        return pin if self.keep_blob(pin) else None

    def _job(self, method: str, *path: str, **options: Any) -> Job:
        return Job.model_validate_json(self._call(method, *path, **options).content)

    def _erase(self, *path: str) -> Erased:
        unbounded = httpx.Timeout(None, connect=TIMEOUT.connect)
        return Erased.model_validate_json(
            self._call("DELETE", *path, resend=False, timeout=unbounded).content
        )

    def _call(
        self, method: str, *path: str, stream: bool = False, resend: bool = True, **options: Any
    ) -> httpx.Response:
        """With `resend`, a request whose connection breaks is sent once more."""
        request = self._http.build_request(method, "/".join(map(_segment, path)), **options)
        if traceparent := current_traceparent():
            request.headers["traceparent"] = traceparent
        if isinstance(options.get("content"), bytes):
            request.headers["Content-Type"] = "application/json"
        with self._reaching():
            try:
                response = self._http.send(request, stream=stream)
            except _CUT_OFF:
                if not resend:
                    raise
                response = self._http.send(request, stream=stream)
            if response.is_success and response.headers.get("content-type", "").startswith(
                ("application/", "text/csv")
            ):
                return response
            response.read()
        raise error_of(response, str(self._url))

    def _streamed(self, response: httpx.Response) -> Iterator[bytes]:
        with self._reaching(), closing(response):
            yield from response.iter_bytes(CHUNK_BYTES)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(
                f"cannot reach the API at {self._url} (VERBFLEET_URL): {cause}", code="api_unavailable"
            ) from None


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    addressed = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) <= 65535
    if not addressed or url.userinfo or url.query:
        raise Misconfigured("VERBFLEET_URL must be like http://HOST:PORT, with the token in VERBFLEET_TOKEN")
    return url


def _credentials(settings: Settings, actor: str | None) -> dict[str, str]:
    if settings.token is None:
        return {"Verbfleet-Actor": quote(actor, errors="replace")} if actor else {}
    token = settings.token.get_secret_value().strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Misconfigured("VERBFLEET_TOKEN is not a token that `verbfleet token create` printed")
    return {"Authorization": f"Bearer {token}"}


def _segment(name: str) -> str:
    """A name must not be able to lead to another route."""
    if "/" in name or not name.strip(".") or len(name) > 1000:
        raise NotFound(f"there is nothing called {name[:80]!r}")
    return quote(name, safe=":", errors="replace")


def _query(given: JsonObject) -> dict[str, list[str]]:
    """An argument that was not valid text in the shell then matches nothing, as it would directly."""

    def text(value: Any) -> str:
        return value.isoformat() if isinstance(value, date) else str(value).encode(errors="replace").decode()

    lists = {name: v if isinstance(v, list) else [v] for name, v in given.items() if v is not None}
    return {name: list(map(text, values)) for name, values in lists.items()}


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def _json(value: Any, what: str) -> bytes:
    require_json(value, what)
    try:
        return compact(value)
    except ValueError as error:
        raise Refusal(f"{what} cannot be written as JSON: {error}") from None
