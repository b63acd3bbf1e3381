from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class CallbackRecord(Record, table=True):
    """The Celery tasks that follow one task that awaits a job: its links, its chain and its chord."""

    __tablename__ = "callbacks"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id", ondelete="CASCADE")
    task_id: str = Field(primary_key=True)
    signatures: str | None = None
    """JSON. Null once they are sent, so that a repeated message does not send them again."""


callbacks = table_of(CallbackRecord)
