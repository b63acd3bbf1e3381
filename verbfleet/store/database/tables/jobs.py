from sqlalchemy import BigInteger, Column, Double, Index, Integer, text
from sqlmodel import Field

from verbfleet.store.database.tables import Record, sparse_index, table_of

_QUEUED = text("state || '' = 'queued'")
_UNTITLED, _REVIEWING = text("words IS NULL"), text("verb = 'review-node'")


class JobRecord(Record, table=True):
    """A job. While it is queued, the row is also the outbox of its message."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index("jobs_by_id", "id", unique=True),
        Index("jobs_by_scope", "scope", "seq"),
        Index("jobs_by_state", "state", "scope", "seq"),
        sparse_index("jobs_by_due", "state", "due_at", where_set="due_at"),
        sparse_index("jobs_by_wake", "wake_at", where_set="wake_at"),
        sparse_index("jobs_by_expiry", "expires_at", where_set="expires_at"),
        Index(
            "jobs_in_queue",
            *("queue", text("coalesce(needs, '')"), "scope", text("priority DESC"), "seq"),
            sqlite_where=_QUEUED,
            postgresql_where=_QUEUED,
        ),
        sparse_index("jobs_by_parent", "parent_id", "seq", where_set="parent_id"),
        sparse_index("jobs_by_recipe", "scope", "recipe_name", "seq", where_set="recipe_name"),
        sparse_index("jobs_by_result", "result_pin", where_set="result_pin"),
        sparse_index("jobs_by_key", "scope", "idempotency_key", where_set="idempotency_key", unique=True),
        # With this SQLite filters a list without reading past each job's findings and request. PostgreSQL
        # keeps large values apart from their rows, so there it stays empty.
        Index(
            "jobs_to_filter",
            *("scope", "seq", "created_at", "state", "outcome", "verb", "parent_id", "actor", "labels"),
            *("id", "words"),
            postgresql_where=text("false"),
        ),
        Index("jobs_untitled", "scope", "seq", sqlite_where=_UNTITLED, postgresql_where=_UNTITLED),
        sparse_index("jobs_asking", "scope", "seq", where_set="question"),
        Index("jobs_reviewing", "scope", "seq", sqlite_where=_REVIEWING, postgresql_where=_REVIEWING),
    )

    seq: int = Field(sa_column=Column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True))
    id: str
    scope: str
    verb: str
    queue: str
    actor: str | None = None
    first_actor: str | None = None
    """For a retry: who first sent its request, or an empty text if they gave no name."""
    title: str | None = None
    words: str | None = None
    """What a search reads. A job of an earlier release gets this, and a title, at the next search."""
    parent_id: str | None = None
    idempotency_key: str | None = None
    brokered: bool
    """False for a job that a process with no broker accepted, to run by itself."""
    release: int
    """The release that accepted the job, or a later one that has written its journal."""
    needs: str | None = None
    """What a worker must have to run it: a pack (`shop`) or, once it has begun, a version (`shop@1`)."""
    home_queue: str | None = None
    """Its own queue, while it is on another for the sake of a step."""
    retry_of: str | None = None
    first_id: str | None = None
    """The first job in its line of retries, from which its steps' idempotency keys derive."""
    journaled: bool | None = None
    priority: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    labels: str | None = None
    traceparent: str | None = None
    recipe_name: str | None = None
    """The first published recipe that it resolved."""
    recipe_versions: str | None = None
    """Each name that it resolved, with the `name@version` that it got, as JSON."""
    has_callbacks: bool | None = None
    stopping: bool | None = None
    """It was cancelled while it ran, and its worker has not stopped yet."""

    state: str
    outcome: str | None = None
    result_pin: str | None = None
    worker: str | None = None
    attempt: int = 0
    """Raised by each claim. Only the latest attempt may write."""
    crashes: int = 0
    setbacks: int = 0
    """Attempts that found a part of the fleet unavailable."""
    open_children: int = 0
    spent_seconds: float = Field(default=0, sa_type=Double)
    """Running time before the job last waited."""
    kept_catalog_seq: int | None = None
    """For a parent and its children: the change to the catalog as of which they all compile."""

    created_at: float = Field(sa_type=Double)
    started_at: float | None = Field(default=None, sa_type=Double)
    finished_at: float | None = Field(default=None, sa_type=Double)
    due_at: float | None = Field(default=None, sa_type=Double)
    """When the sweeper steps in: to resend, end a lease or expire a question, by state."""
    wake_at: float | None = Field(default=None, sa_type=Double)
    """When a waiting job is queued again."""
    expires_at: float | None = Field(default=None, sa_type=Double)
    """When it is cancelled, unless it has started."""
    aliases: str = ""
    """Further Celery task ids that await this job, separated by spaces."""

    # JSON, kept as text: PostgreSQL's jsonb would reorder keys, and their order is that of columns.
    progress: str | None = None
    question: str | None = None
    answerers: str | None = None
    answer: str | None = None
    memory: str | None = None
    """This and `answer` are set only for jobs that release 0.1.0, which had no journal, left waiting."""
    findings: str | None = None
    request: str


jobs = table_of(JobRecord)
