from sqlalchemy import Boolean, Column, Double, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA, SERIAL

jobs = Table(
    "jobs",
    SCHEMA,
    Column("seq", SERIAL, primary_key=True),
    Column("id", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("verb", String, nullable=False),
    Column("queue", String, nullable=False),
    Column("actor", String),
    # For a retry: who first sent its request, or an empty text if they gave no name.
    Column("first_actor", String),
    Column("title", String),
    # What a search reads. A job of an earlier release gets this, and a title, at the next search.
    Column("words", String),
    Column("parent_id", String),
    Column("idempotency_key", String),
    # False for a job that a process with no broker accepted, to run by itself.
    Column("brokered", Boolean, nullable=False),
    # The release that accepted the job, or a later one that has written its journal.
    Column("release", Integer, nullable=False),
    # What a worker must have to run it: a pack (`shop`) or, once it has begun, a version (`shop@1`).
    Column("needs", String),
    # Its own queue, while it is on another for the sake of a step.
    Column("home_queue", String),
    Column("retry_of", String),
    # The first job in its line of retries, from which its steps' idempotency keys derive.
    Column("first_id", String),
    Column("journaled", Boolean),
    Column("priority", Integer, nullable=False, default=0, server_default="0"),
    Column("labels", String),
    Column("traceparent", String),
    # The first published recipe that it resolved.
    Column("recipe_name", String),
    # Each name that it resolved, with the `name@version` that it got, as JSON.
    Column("recipe_versions", String),
    Column("has_callbacks", Boolean),
    # It was cancelled while it ran, and its worker has not stopped yet.
    Column("stopping", Boolean),
    Column("state", String, nullable=False),
    Column("outcome", String),
    Column("result_pin", String),
    Column("worker", String),
    # Raised by each claim. Only the latest attempt may write.
    Column("attempt", Integer, nullable=False, default=0),
    Column("crashes", Integer, nullable=False, default=0),
    # Attempts that found a part of the fleet unavailable.
    Column("setbacks", Integer, nullable=False, default=0),
    Column("open_children", Integer, nullable=False, default=0),
    # Running time before the job last waited.
    Column("spent_seconds", Double, nullable=False, default=0),
    # For a parent and its children: the change to the catalog as of which they all compile.
    Column("kept_catalog_seq", Integer),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    # When the sweeper steps in: to resend, end a lease or expire a question, by state.
    Column("due_at", Double),
    # When a waiting job is queued again.
    Column("wake_at", Double),
    # When it is cancelled, unless it has started.
    Column("expires_at", Double),
    # Further Celery task ids that await this job, separated by spaces.
    Column("aliases", String, nullable=False, default=""),
    # JSON, kept as text: PostgreSQL's jsonb would reorder keys, and their order is that of columns.
    Column("progress", String),
    Column("question", String),
    Column("answerers", String),
    Column("answer", String),
    # This and `answer` are set only for jobs that release 0.1.0, which had no journal, left waiting.
    Column("memory", String),
    Column("findings", String),
    Column("request", String, nullable=False),
)
"""A job. While it is queued, the row is also the outbox of its message."""
