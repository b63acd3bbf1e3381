"""`Flow`: what a workflow's function calls to do anything that must outlast a crash."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar, TypeVarTuple, overload

import httpx
from pydantic import BaseModel

from verbfleet.connectors import web
from verbfleet.connectors.databases.transaction import Transaction, transaction
from verbfleet.connectors.link import Link
from verbfleet.errors import Refusal, TooLarge, WorkflowError
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.connections import Connection
from verbfleet.schemas.inputs import BlobRef, FileFormat
from verbfleet.schemas.job import ROLES, Job, JobWarning, Meta, Progress, Question, Role
from verbfleet.store.database.workflows.connections import Connections
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.children import run_children
from verbfleet.workflow.pack_store import PackStore
from verbfleet.workflow.questions import NO_DEFAULT, Asking, Check
from verbfleet.workflow.references import read_output
from verbfleet.workflow.replay import Replay
from verbfleet.workflow.steps import Duration, Retry, Step, cache_key, running_step, seconds_of
from verbfleet.workflow.values import fingerprint, shape_of, to_json

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

ChildRequest = BaseModel | Mapping[str, Any]


class Flow:
    """One job's workflow.

    Each time the job resumes, its function runs from the top, and the calls that are in its journal return at
    once. So the function may branch and loop, but whatever has an effect or can differ between two runs (the
    clock, random numbers, files, the network) belongs in a step.
    """

    def __init__(self, replay: Replay, pack: Mapping[str, str], *, personal_data: bool) -> None:
        self._replay = replay
        self._context = replay.context
        self._pack = pack
        self._answerers: dict[str, str | None] = {}
        self.warnings: list[JobWarning] = []
        self.job_id: str = replay.context.job_id
        """A retry has an id of its own, so build no step's arguments from this."""
        self.scope: str = replay.context.scope
        self.actor: str | None = replay.context.actor
        """Who sent the request."""
        self.personal_data = personal_data
        """While true, no step uses the cache. A request with `contains_personal_data: true` sets it."""

    def step(
        self,
        name: str,
        function: Callable[[*Ts], T],
        /,
        *args: *Ts,
        retry: Retry | int = 1,
        timeout: Duration | None = None,
        queue: str | None = None,
        cache: bool = False,
    ) -> T:
        """Call `function(*args)` and journal its result. From then on it never runs again for this job.

        The result is JSON, bytes, or whatever the function's return annotation names. For keyword arguments,
        pass a `functools.partial`. `retry` is a policy or a number of tries, and `timeout` bounds each try.
        `queue` runs it on a worker of that queue. `cache` shares the result within the scope, by the pack's
        version and code, the name and the arguments.

        Raises `StepFailed` if the last try fails, and a `Refusal` if the function does.
        """
        self._outside_steps("step")
        if not callable(function):
            raise WorkflowError(
                f"flow.step({name!r}, ...) takes a function and then its arguments, not its result"
            )
        call = partial(function, *args)
        what = f"the arguments of {name!r}"
        given = [
            [None if each is self else each for each in call.args],
            {k: v for k, v in call.keywords.items() if v is not self},
        ]
        entry, _ = self._replay.enter(name, "step", fingerprint(given, what))
        step = Step(self._replay, entry, call)
        if entry.state == "waiting":
            key = None
            if cache and not self.personal_data:
                code = self._cacheable(name, call.func)
                key = cache_key(
                    self.scope, dict(self._pack), name, code, fingerprint(given, what, ordered=True)
                )
            policy = retry if isinstance(retry, Retry) else Retry(tries=retry)
            step.run(policy, None if timeout is None else seconds_of(timeout), _queue(queue), key)
        result: T = step.result()
        return result

    @overload
    def ask(
        self,
        name: str,
        answer: type[T],
        /,
        *,
        prompt: str,
        context: Mapping[str, Any] | None = ...,
        check: Callable[[T], str | Iterable[str] | None] | None = ...,
        role: Role = ...,
        draft: bool = ...,
        rounds: int | None = ...,
        timeout: Duration | None = ...,
        default: T = ...,
        not_by: Iterable[str | None] | None = ...,
        diagnostics: Sequence[JsonObject] = ...,
    ) -> T: ...

    @overload
    def ask(
        self,
        name: str,
        answer: Any,
        /,
        *,
        prompt: str,
        context: Mapping[str, Any] | None = ...,
        check: Check | None = ...,
        role: Role = ...,
        draft: bool = ...,
        rounds: int | None = ...,
        timeout: Duration | None = ...,
        default: Any = ...,
        not_by: Iterable[str | None] | None = ...,
        diagnostics: Sequence[JsonObject] = ...,
    ) -> Any: ...

    def ask(
        self,
        name: str,
        answer: Any,
        /,
        *,
        prompt: str,
        context: Mapping[str, Any] | None = None,
        check: Check | None = None,
        role: Role = "submit",
        draft: bool = False,
        rounds: int | None = None,
        timeout: Duration | None = None,
        default: Any = NO_DEFAULT,
        not_by: Iterable[str | None] | None = None,
        diagnostics: Sequence[JsonObject] = (),
    ) -> Any:
        """Free the slot until an `answer` comes: a model, a type such as `bool`, or a JSON Schema.

        `context` is what they need to know, and `diagnostics` what an earlier attempt got wrong. `check`
        returns an answer's faults (or raises ValueError), and the question is asked again with them. After
        `rounds` refused answers this raises a `Refusal` with the code `rounds_exhausted`.

        `role` is the least role that may answer. With `not_by`, the answerer needs a name, and none of these.
        With `draft`, the fleet's model answers first, if there is one. Once `timeout` has passed this returns
        `default`, or with none raises `Unanswered`.
        """
        self._outside_steps("ask")
        if role not in ROLES:
            raise WorkflowError(f"a question's role is one of {', '.join(ROLES)}, not {role!r}")
        if draft and (role != "submit" or not_by is not None):
            raise WorkflowError(
                f"{name!r} is for a person to decide (role, not_by), so no model may draft it"
            )
        if default is not NO_DEFAULT and timeout is None:
            raise WorkflowError(f"the default of {name!r} is what a timeout returns, so give a timeout too")
        shape = None if isinstance(answer, dict) else shape_of(answer)
        question = Question(
            job_id=self.job_id,
            name=name,
            role=role,
            prompt=prompt,
            context=to_json(context or {}, f"the context of {name!r}"),
            answer_schema=shape.schema if shape else answer,
            diagnostics=list(diagnostics),
        )
        self._require_size(question.to_json(), f"the question {name!r}")
        barred = [not_by] if isinstance(not_by, str) else sorted(filter(None, not_by or ()))
        answerers = {"barred": barred, "needs_actor": not_by is not None}
        seconds = None if timeout is None else seconds_of(timeout)
        asking = Asking(self._replay, question, shape, check, draft, rounds, seconds, default, answerers)
        value = asking.answer()
        self._answerers[name] = asking.actor
        return value

    def answered_by(self, name: str) -> str | None:
        """Who gave the answer that the latest `ask` of this name returned. None if nobody with a name did."""
        return self._answerers[name]

    def call(self, name: str, verb: str, request: ChildRequest, /, *, queue: str | None = None) -> Job:
        """Run a child job, and return it once it has ended. See `job.succeeded` and `job.error`."""
        self._outside_steps("call")
        requests = [to_json(request, f"the request of {name!r}")]
        return run_children(self._replay, name, "call", verb, requests, 1, _queue(queue))[0]

    def map(
        self,
        name: str,
        verb: str,
        requests: Iterable[ChildRequest],
        /,
        *,
        limit: int = 100,
        queue: str | None = None,
        titles: Sequence[str] = (),
    ) -> Sequence[Job]:
        """Run a child job for each request, at most `limit` at once. One's failure spares the rest.

        `titles` are what lists of jobs call them, one for each request.
        """
        self._outside_steps("map")
        if limit < 1:
            raise WorkflowError(f"the limit of {name!r} must be at least 1")
        documents = [to_json(request, f"a request of {name!r}") for request in requests]
        if titles and len(titles) != len(documents):
            raise WorkflowError(f"{name!r} has {len(documents)} requests and {len(titles)} titles")
        return run_children(self._replay, name, "map", verb, documents, limit, _queue(queue), titles)

    def sleep(self, name: str, duration: Duration, /) -> None:
        """A durable timer, in seconds. One of more than a second frees the slot."""
        self._outside_steps("sleep")
        seconds = seconds_of(duration)
        entry, is_new = self._replay.enter(name, "sleep", fingerprint(float(seconds), "a duration"))
        if is_new:
            entry.wake_at = self._replay.clock() + seconds
        if entry.state == "waiting":
            self._replay.sleep_until(entry)
            entry.state = "done"
            self._replay.write(entry)

    @property
    def idempotency_key(self) -> str:
        """In a step: a key that stays the same over its tries, after a crash, and in a retry of the job."""
        return self._replay.idempotency_key(self._inside_step("idempotency_key"))

    @property
    def store(self) -> PackStore:
        """In a step: the pack's own lasting values in this scope, as a mapping."""
        self._inside_step("store")
        return PackStore(self._replay, self._pack["name"])

    def connection(self, name: str) -> Connection:
        """In a step: what is known of one of the scope's connections, which is never its secret."""
        self._inside_step("connection")
        return Connections(self._context.store.database, self.scope).get(name)

    def database(
        self, connection: str, *, timeout: float | None = None
    ) -> AbstractContextManager[Transaction]:
        """In a step: a transaction on a PostgreSQL or SQLite connection, committed when the block ends.

        It is read-only unless the connection is writable. `timeout` bounds each statement, in seconds.
        """
        return transaction(self._link(connection), self.scope, timeout)

    def request(
        self,
        connection: str,
        method: str,
        path: str = "",
        *,
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        data: Mapping[str, Any] | None = None,
        content: bytes | str | None = None,
        timeout: float = 30,
    ) -> httpx.Response:
        """In a step: send a request to a path under an HTTP connection's URL. Any status is returned.

        The body is `json`, a form's `data`, or `content`. Only a writable connection takes more than GET,
        HEAD and OPTIONS. With no reply this raises `ConnectionFailed`.
        """
        body = {"json": json, "data": data, "content": content}
        link = self._link(connection)
        return web.request(link, method, path, headers=headers, params=params, timeout=timeout, **body)

    def save(self, data: bytes, name: str | None = None, file_format: FileFormat = "auto") -> BlobRef:
        """Store a file, for a step's result, a child's inputs or the product."""
        resources = self._context.resources
        if len(data) > (limit := resources.settings.max_input_bytes):
            raise TooLarge(
                f"the file has {len(data):,} bytes, and the limit is {limit:,} (VERBFLEET_MAX_INPUT_BYTES)"
            )
        with self._replay.fleet_errors():
            pin = resources.blobs.put(self.scope, data)
        return BlobRef.model_validate({"$blob": pin, "format": file_format, "name": name})

    def read(self, blob: BlobRef) -> bytes:
        with self._replay.fleet_errors():
            return self._context.resources.blobs.get(self.scope, blob.blob)

    def output(self, job: Job | str, name: str) -> Any:
        """The value of a finished run's output, by `step.port`. For a dataset, its Parquet file."""
        with self._replay.fleet_errors():
            return read_output(self._context.storage, job if isinstance(job, str) else job.id, name)

    def progress(self, done: int, total: int, label: str = "") -> None:
        """Show progress. A long step should call this often: it is also where a cancelled step stops."""
        self._context.report(Progress(done=done, total=total, label=label))
        self._replay.pulse()

    def warn(self, code: str, message: str) -> None:
        """Add a warning to the finished job."""
        self._outside_steps("warn")
        self.warnings.append(JobWarning(code=code, message=message))

    def _link(self, name: str) -> Link:
        context = self._context
        return Link.open(self.connection(name), context.resources.settings, self.scope, self._replay.pulse)

    def _require_size(self, document: Any, what: str) -> None:
        limit = self._context.resources.settings.max_request_bytes
        if (size := len(compact(document))) > limit:
            raise WorkflowError(
                f"{what} has {size:,} bytes, and the limit is {limit:,}; use flow.save", code="too_large"
            )

    def _cacheable(self, name: str, function: Callable[..., Any]) -> str:
        """The function's part of the cache key. It may hold no other values: the key would miss them."""
        inner = inspect.unwrap(function)
        held = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
        if (
            not inspect.isfunction(inner)
            or inspect.ismethod(function)
            or any(each is not self for each in held)
        ):
            message = f"{name!r} has cache=True, so its function may use only its arguments"
            raise WorkflowError(f"{message}; pass what it takes from around it as arguments")
        defaults = fingerprint([inner.__defaults__, inner.__kwdefaults__], f"the defaults of {name!r}")
        return f"{inner.__module__}:{inner.__qualname__}:{inner.__code__.co_firstlineno}:{defaults}"

    def _outside_steps(self, method: str) -> None:
        if entry := running_step.get():
            raise WorkflowError(
                f"flow.{method} was called inside the step {entry.name!r}; call it from the verb"
            )

    def _inside_step(self, attribute: str) -> StoredEntry:
        if (entry := running_step.get()) is None:
            raise WorkflowError(f"flow.{attribute} is for use inside a step's function, while the step runs")
        return entry


def _queue(name: str | None) -> str | None:
    try:
        return name and Meta.parse({"queue": name}, "the queue").queue
    except Refusal as refusal:
        raise WorkflowError(refusal.message) from None
