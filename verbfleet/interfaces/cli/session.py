"""What commands that send a request share: the client, the wait, the output and the exit status."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import typer

from verbfleet.errors import Refusal, file_errors
from verbfleet.interfaces.cli.terminal import err, plain, say
from verbfleet.interfaces.client.client import Client
from verbfleet.interfaces.client.outputs import RecordsFormat
from verbfleet.interfaces.client.transport import Transport
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.documents import parse_document, read_document
from verbfleet.schemas.inputs import blobs_in
from verbfleet.schemas.job import Job

QUIET_SECONDS = 2.0


class Session(Client):
    """The client as the command line uses it."""

    @property
    def transport(self) -> Transport:
        return self._transport

    @property
    def runs_jobs_itself(self) -> bool:
        return not (self._settings.url or self._settings.broker_url)

    def read(self, path: Path) -> Any:
        limit = self._settings.max_input_bytes
        if str(path) == "-":
            return parse_document(sys.stdin.buffer.read(limit + 1), "standard input", limit)
        return read_document(path, limit)

    def perform(self, verb: str, request: JsonObject, queue: str | None = None) -> Job:
        return self.follow(self.submit(verb, {**request, "meta": {"queue": queue}} if queue else request))

    def follow(self, job: Job) -> Job:
        """Wait, with progress on standard error: a spinner at a terminal, else a line per change."""
        try:
            if err.is_terminal:
                with err.status(plain(_activity(job))) as spinner:
                    return self.wait(job, watch=lambda seen: spinner.update(plain(_activity(seen))))
            return self.wait(job, watch=_ProgressPrinter())
        except KeyboardInterrupt:
            if self.runs_jobs_itself:
                self.cancel(job)
            else:
                say(f"The job goes on. To stop it: verbfleet cancel {job.id}", console=err)
            raise typer.Exit(130) from None

    def save(self, job: Job, folder: Path | None, records_format: RecordsFormat | None) -> None:
        if folder is not None and "." in job.verb and job.result is not None:
            self._save_product(job, folder)
            return
        if folder is None or not (job.result or {}).get("outputs_ref"):
            return
        try:
            paths = self.save_outputs(job, folder, records_format=records_format)
        except OSError as error:
            again = f"The run is kept: verbfleet jobs {job.id} --out DIR"
            raise Refusal(
                f"cannot write to {folder}: {error.strerror}. {again}", code="file_unwritable"
            ) from None
        say(plain(f"Wrote {len(paths)} files to {folder}", "dim"), console=err)

    def _save_product(self, job: Job, folder: Path) -> None:
        """`result.json`, and each stored file that it names."""
        product = json.dumps(job.result, indent=2, ensure_ascii=False) + "\n"
        with file_errors("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "result.json").write_text(product, encoding="utf-8")
            names = {"result.json"}
            for blob in blobs_in(job.result):
                short = blob.blob.removeprefix("sha256:")[:12]
                name = re.sub(r"[^\w.-]", "_", blob.name or short).lstrip(".")[-60:] or short
                names.add(name := f"{short}-{name}" if name in names else name)
                (folder / name).write_bytes(self.download(blob))
        say(plain(f"Wrote {len(names)} files to {folder}", "dim"), console=err)


class _ProgressPrinter:
    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + QUIET_SECONDS
        self._last = ""

    def __call__(self, job: Job) -> None:
        is_due = not job.settled and time.monotonic() > self._quiet_until
        if is_due and (line := _activity(job)) != self._last:
            self._last = line
            say(line, console=err)


def _activity(job: Job) -> str:
    if unserved := [warning.message for warning in job.warnings if warning.code == "queue_unserved"]:
        return unserved[0]
    if job.state == "queued":
        pack = f" that has {job.needs}" if job.needs else ""
        return f"waiting for a worker{pack} on the queue {job.queue!r}"
    if job.wake_at:
        return f"asleep until {job.wake_at.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"[{job.progress.done}/{job.progress.total}] {job.progress.label}" if job.progress else job.state


def finish(job: Job, as_json: bool) -> NoReturn:
    """Show the job, and exit with the status that it calls for."""
    if as_json:
        typer.echo(job.model_dump_json(indent=2))
    else:
        from verbfleet.interfaces.cli.render import show_job

        show_job(job)
    raise typer.Exit(exit_status(job))


def exit_status(job: Job) -> int:
    if job.ended:
        return 0 if job.succeeded else 1
    return 3 if job.settled else 0
