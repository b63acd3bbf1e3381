"""Settings, each read from the environment variable `VERBFLEET_<NAME>`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ByteSize, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from verbfleet.errors import Misconfigured


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="VERBFLEET_",
        env_ignore_empty=True,
        frozen=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        validate_default=True,
        allow_inf_nan=False,
    )

    home: Path = Path(".verbfleet")
    """The folder for whatever has no URL of its own: database, blobs, cache and signing key."""
    broker_url: str | None = Field(default=None, repr=False)
    """Redis, as Celery's broker and result backend. Unset, jobs run in the calling process."""
    cache_url: str | None = Field(default=None, repr=False)
    """Redis for the step cache. Unset, the broker's; with no broker, a file under the home folder."""
    database_url: str | None = Field(default=None, repr=False)
    """A `postgresql://` or `sqlite:///` URL. Unset, SQLite under the home folder."""
    blob_url: str | None = Field(default=None, repr=False)
    """A shared folder or `s3://bucket/prefix`. Unset, a folder under the home folder."""
    url: str | None = None
    """The HTTP API. When set, the CLI, the client and the MCP server go through it."""
    token: SecretStr | None = None
    """The bearer token for the HTTP API."""
    scope: str = "default"
    """The scope that the CLI and client work in. Over HTTP the token decides instead."""

    lease_seconds: float = Field(default=15, gt=0)
    """How long a silent worker keeps a job. Shorter rescues sooner, but mistakes more pauses for deaths."""
    database_timeout_seconds: float = Field(default=20, gt=0)
    """How long to wait for PostgreSQL's reply to one statement. Keep it above the lease."""
    max_crashes: int = Field(default=4, ge=1)
    """Crashes after which a job fails. Higher rides out more bad luck, and lets a poison job do more harm."""
    stop_seconds: float = Field(default=5, ge=0)
    """How long a stopping worker lets its jobs run on before it hands them back to the queue."""
    max_elapsed_seconds: float | None = Field(default=None, gt=0)
    """A bound on any job's running time that replaces each verb's own."""
    result_ttl_seconds: int = Field(default=86_400, gt=0)
    """How long Celery's result backend holds a finished job. The database keeps it regardless."""
    question_ttl_seconds: float = Field(default=7 * 86_400, gt=0)
    """How long a job waits for an answer before it gives up."""

    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    """What a worker logs. INFO gives a line when each job starts and ends. No level shows a job's data."""

    cache_ttl_seconds: int = Field(default=7 * 86_400, gt=0)
    """How long a cached step lives. Longer gives more hits and takes more room."""
    cache_max_bytes: ByteSize = ByteSize(8 << 30)
    """The cache's size bound, Redis and blobs together. The oldest entries go first."""

    max_input_bytes: ByteSize = ByteSize(1 << 30)
    """The largest input file that is read into memory, before and after unpacking."""
    max_dataset_bytes: ByteSize = ByteSize(100 << 30)
    """The largest file that is read as a dataset, before and after unpacking."""
    max_request_bytes: ByteSize = ByteSize(8 << 20)
    """The largest request. The client uploads larger inputs as blobs."""
    max_queued_jobs: int = Field(default=10_000, ge=1)
    """Queued jobs that one scope may have before the HTTP API answers 429."""
    max_running_jobs: int | None = Field(default=None, ge=1)
    """Jobs that one scope may run at once, over all workers. It keeps slots free for other scopes."""
    sandbox_memory_bytes: ByteSize = ByteSize(4 << 30)
    """Resident memory at which a sandbox is stopped. Each worker slot has one sandbox."""
    sandbox_output_bytes: ByteSize = ByteSize(4 << 30)
    """The most that one step, or one run's outputs, may send out of the sandbox."""
    sandbox_disk_bytes: ByteSize = ByteSize(200 << 30)
    """The most that one sandbox may have on disk at a time, in spilled data and results."""
    sandbox_threads: int | None = Field(default=None, ge=1)
    """Threads per sandbox. Unset, `POLARS_MAX_THREADS` or one per core. Results are the same."""
    work_dir: Path | None = None
    """A folder on a local disk for spilled data and copies of blobs. Unset, `work` under the home folder."""
    local_copy_bytes: ByteSize = ByteSize(20 << 30)
    """How much of remote Parquet blobs a machine keeps. More spares downloads; the least used go first."""
    allow_unconfined_code: bool = False
    """Run proposed and adopted nodes even where the kernel cannot confine them."""

    allowed_hosts: str = ""
    """Hosts that webhooks and connections may reach though private or plain HTTP, such as `db,10.0.0.0/8`."""
    allowed_folders: str = ""
    """Folders and `s3://` prefixes that connections added over HTTP may use, such as `/data/{scope}`."""
    allowed_variables: str = ""
    """Variables that such connections may take a secret from, such as `SHOP_PASSWORD,SECRET_{scope}`."""
    openlineage_url: str | None = Field(default=None, repr=False)
    """Where to send OpenLineage run events, such as `http://marquez:5000/api/v1/lineage`."""
    openlineage_key: SecretStr | None = None
    """The bearer token for that endpoint."""

    model_url: str | None = None
    """An OpenAI-compatible endpoint that writes drafts, such as `http://127.0.0.1:8080/v1`."""
    model_name: str | None = None
    """The model to ask for there."""
    model_key: SecretStr | None = None
    """That endpoint's API key."""
    model_timeout_seconds: float = Field(default=120, gt=0)
    """How long to wait for one reply from the model."""

    signing_key: Path | None = None
    """The Ed25519 private key (PEM) that signs receipts. Unset, one is made under the home folder."""
    flower_auth: SecretStr | None = None
    """`user:password` for Flower. Required whenever Flower listens beyond loopback."""
    flower_url: str | None = None
    """Where people reach Flower, for the console's link to it."""

    @property
    def work_path(self) -> Path:
        return (self.work_dir or self.home / "work").expanduser().absolute()

    @property
    def grace_seconds(self) -> float:
        """How long whoever changed a job has to tell the broker, before a sweeper does."""
        return self.lease_seconds / 3


def load_settings(**overrides: Any) -> Settings:
    """From the environment, except where an override names the setting."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name = str(fault["loc"][0])
            why = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
            faults.append(f"{name if name in overrides else f'VERBFLEET_{name.upper()}'}: {why}")
        raise Misconfigured("; ".join(faults)) from None
