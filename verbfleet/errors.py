"""Every error that verbfleet raises on purpose."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal


class VerbfleetError(Exception):
    """Carries a stable `code` for programs and a `message` for people."""

    code = "error"

    def __init__(
        self, message: str, *, code: str | None = None, diagnostics: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.diagnostics = [dict(diagnostic) for diagnostic in diagnostics]


class Refusal(VerbfleetError):
    """The request is at fault, so sending it again cannot help. Inside a job it ends in `blocked`."""

    code = "request_invalid"


class NotFound(Refusal):
    """No such job, noun or blob in this scope."""

    code = "not_found"


class Conflict(Refusal):
    """The request contradicts what is stored, such as an answer to a job that asked nothing."""

    code = "conflict"


class Forbidden(Refusal):
    """This caller may not do that."""

    code = "forbidden"


class TooLarge(Refusal):
    """The input is past a stated limit."""

    code = "too_large"


class Unavailable(VerbfleetError):
    """A part of the fleet cannot serve now. The same request may work later."""

    code = "unavailable"


class Unreachable(Unavailable):
    """A server gave no answer, so asking again at once would only cost another timeout."""


class Misconfigured(VerbfleetError):
    """The settings or the installed code are wrong, and an operator must mend them."""

    code = "misconfigured"


class StepFailed(VerbfleetError):
    """A step's function raised, or ran out of time, on its last try. Uncaught, it fails the job."""

    code = "step_failed"


class ConnectionFailed(VerbfleetError):
    """A connection's server did not serve, and another try may work. In a step, `Retry` applies to it.

    Its code is `connection_unreachable` if nothing was sent, and otherwise `connection_lost`.
    """

    code = "connection_lost"


class Unanswered(VerbfleetError):
    """A question's `timeout` passed, and it has no `default`. Uncaught, it fails the job."""

    code = "question_expired"


class WorkflowError(VerbfleetError):
    """A workflow's own code is at fault, so its job fails. `retry` goes on from its journal."""

    code = "workflow_failed"


class Crashed(VerbfleetError):
    """The sandbox process died. The job is tried again, up to the crash cap."""

    code = "crashed"


class Interrupted(VerbfleetError):
    """The attempt must stop: the job was cancelled, its lease was lost or the worker is stopping."""

    code = "interrupted"


@contextmanager
def file_errors(doing: Literal["read", "write"], path: object) -> Iterator[None]:
    """Refuse, with the system's reason, when a file that the user named cannot be used."""
    try:
        yield
    except OSError as error:
        code = "file_unreadable" if doing == "read" else "file_unwritable"
        raise Refusal(f"cannot {doing} {path}: {error.strerror}", code=code) from None
