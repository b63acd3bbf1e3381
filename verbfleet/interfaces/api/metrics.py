"""Prometheus metrics. They need no token, so no label holds anything that a caller chose."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Mapping
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.job_metrics import JobMetrics
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.logs import fields
from verbfleet.schemas.job import DEFAULT_QUEUE
from verbfleet.store.store import Store
from verbfleet.worker.status import QueueStatus, Status, fleet_status

log = logging.getLogger(__name__)

FRESH_SECONDS = 1
BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
UNSERVED = "(no worker)"


def registry_for(fleet: Fleet) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_FleetGauges(fleet.store))
    registry.register(JobMetrics(fleet))
    return registry


class RequestMetrics:
    """Counts and times requests by the pattern of their route."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "verbfleet_http_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "verbfleet_http_request_seconds",
            "Time until a response began, waiting for a job included.",
            ["route"],
            buckets=BUCKETS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()
        answered = False

        async def send_and_record(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._record(scope, message["status"], time.monotonic() - start)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        except Exception:
            if scope["type"] == "http" and not answered:
                self._record(scope, 500, time.monotonic() - start)
            raise

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)
        log.debug(
            "request", extra=fields(method=method, route=route, status=status, seconds=round(seconds, 3))
        )


class _FleetGauges(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._status: Status | None = None
        self._read_at = -math.inf

    def collect(self) -> Iterator[Metric]:
        status = self._fresh_status()
        yield GaugeMetricFamily("verbfleet_database_up", "Whether the database answers.", status is not None)
        if status is None:
            return
        slots = sum(worker.concurrency for worker in status.workers)
        yield GaugeMetricFamily("verbfleet_workers", "Live workers.", len(status.workers))
        yield GaugeMetricFamily("verbfleet_worker_slots", "Jobs that they can run at once.", slots)
        yield _gauges("verbfleet_jobs", "Open jobs.", "state", status.jobs)
        queues = _without_callers_names(status.queues)
        depths = {name: sum(queue.depth for queue in group) for name, group in queues.items()}
        ages = {name: max(queue.oldest_seconds or 0 for queue in group) for name, group in queues.items()}
        yield _gauges("verbfleet_queue_depth", "Queued jobs.", "queue", depths)
        yield _gauges("verbfleet_queue_oldest_seconds", "The age of the oldest queued job.", "queue", ages)
        steps = {"run": status.cache.steps_run, "reused": status.cache.steps_reused}
        yield _gauges("verbfleet_recent_steps", "Steps of the runs among the newest jobs.", "status", steps)

    def _fresh_status(self) -> Status | None:
        """The fleet status, cached briefly so that frequent scrapes do not load the database."""
        with self._lock:
            if time.monotonic() > self._read_at + FRESH_SECONDS:
                try:
                    self._status = fleet_status(self._store)
                except VerbfleetError:
                    self._status = None
                self._read_at = time.monotonic()
            return self._status


def _without_callers_names(queues: list[QueueStatus]) -> dict[str, list[QueueStatus]]:
    """A request may name any queue. Only those that an operator gave to a worker are shown by name."""
    groups: dict[str, list[QueueStatus]] = {}
    for queue in queues:
        known = queue.workers or queue.name == DEFAULT_QUEUE
        groups.setdefault(queue.name if known else UNSERVED, []).append(queue)
    return groups


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
