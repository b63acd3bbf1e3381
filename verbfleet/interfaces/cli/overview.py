"""A fleet's state, for an operator at a terminal."""

from datetime import timedelta
from typing import TYPE_CHECKING

from pydantic import ByteSize

from verbfleet.interfaces.cli.terminal import out, plain, say, table

if TYPE_CHECKING:
    from verbfleet.engine.cache.stores import CacheStats
    from verbfleet.worker.doctor import Finding
    from verbfleet.worker.status import Status

STYLES = {"ok": "green", "warn": "bold yellow", "fail": "bold red"}


def show_status(status: "Status", *, brokered: bool) -> None:
    if status.workers:
        workers = (
            [
                worker.name,
                worker.version,
                ", ".join(worker.queues),
                f"{worker.running} of {worker.concurrency}",
                worker.sandbox,
            ]
            for worker in status.workers
        )
        out.print(table(["worker", "version", "queues", "running", "sandbox"], workers, right=["running"]))
    else:
        say("No worker is alive." if brokered else "No broker is set, so jobs run in the calling process.")
    out.print()
    if status.queues:
        queues = (
            [queue.name, f"{queue.depth:,}", _duration(queue.oldest_seconds), queue.workers]
            for queue in status.queues
        )
        headers = ["queue", "depth", "oldest job", "workers"]
        out.print(table(headers, queues, right=headers[1:]))
        out.print()
    say(plain("jobs ", "dim"), ", ".join(f"{count:,} {state}" for state, count in status.jobs.items()))
    for unmet in status.waiting_for:
        what = (
            f"the nodes of {unmet.needs}" if unmet.needs.startswith("nodes@") else f"the pack {unmet.needs}"
        )
        wanted = f"a worker that has {what} and serves the queue {unmet.queue!r}"
        say(plain("waits", "bold yellow"), f"{unmet.jobs:,} of them wait for {wanted}")
    for queue in status.queues:
        if brokered and queue.depth and not queue.workers:
            say(plain("waits", "bold yellow"), f"no worker serves the queue {queue.name!r}")
    cache = status.cache
    if cache.hit_rate is None:
        say(plain("cache", "dim"), "no runs yet")
    else:
        steps = f"{cache.steps_reused:,} of {cache.steps_reused + cache.steps_run:,} steps reused"
        say(plain("cache", "dim"), f"hit rate {cache.hit_rate:.0%} ({steps} in the last {cache.runs:,} runs)")
    say(plain("this ", "dim"), f"verbfleet {status.version}, on schema {status.schema_revision}")


def show_finding(finding: "Finding") -> None:
    say(plain(finding.result.ljust(4), STYLES[finding.result]), finding.check.ljust(18), finding.detail)
    if finding.fix:
        say(" " * 23, plain(f"fix: {finding.fix}", "bold"))


def show_cache(stats: "CacheStats") -> None:
    say(plain("where  ", "dim"), stats.location)
    say(plain("entries", "dim"), f"{stats.entries:,}, each kept for {_duration(stats.ttl_seconds)}")
    in_blobs = f"{size(stats.spilled_bytes)} of it in the blob store"
    say(plain("size   ", "dim"), f"{size(stats.bytes)} of at most {size(stats.max_bytes)}; {in_blobs}")


def size(count: int) -> str:
    return ByteSize(count).human_readable(separator=" ")


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else str(timedelta(seconds=round(seconds))).removesuffix(", 0:00:00")
