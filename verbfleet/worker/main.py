"""A worker: checks its fleet and its code, then serves its queues from a pool of slots.

The main process only talks to the broker. It keeps no thread and no database connection, because it forks
a new slot whenever one dies.
"""

import gc
import logging
import os
import socket
import time
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from billiard.process import current_process
from billiard.util import get_logger
from celery import signals
from celery.exceptions import SecurityWarning

from verbfleet.broker.app import create_app
from verbfleet.errors import Unavailable
from verbfleet.jobs import tracing
from verbfleet.jobs.attempt import StopSignal
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import require_queue
from verbfleet.jobs.logs import fields, log_to_stderr
from verbfleet.jobs.pipelines.background import Background
from verbfleet.jobs.sweeper import sweep, sweep_seconds
from verbfleet.jobs.ticker import Ticker
from verbfleet.jobs.upgrades import NodeSets
from verbfleet.receipts.keyring import signing_key
from verbfleet.schemas.job import DEFAULT_QUEUE, Meta
from verbfleet.store.blobs.local import ErasedCopies
from verbfleet.store.database.updates import route_of
from verbfleet.store.database.workers import WorkerInfo, this_release
from verbfleet.tasks.handler import MessageHandler
from verbfleet.tasks.register import register_tasks
from verbfleet.worker.consumer import ResilientConsumer
from verbfleet.worker.revocations import cancel_on_revoke

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        fleet: Fleet,
        *,
        name: str | None = None,
        concurrency: int | None = None,
        queues: Sequence[str] = (),
    ) -> None:
        self._app = create_app(fleet.settings)
        assert fleet.publisher is not None
        self._fleet = fleet
        self._publisher = fleet.publisher
        self._name = name or f"{socket.gethostname()}-{os.getpid()}"
        self._publisher.hostname = self._name if "@" in self._name else f"{self._name}@{socket.gethostname()}"
        self._concurrency = concurrency or _cores()
        self._queues = tuple(dict.fromkeys(queues)) or (DEFAULT_QUEUE,)
        for queue in self._queues:
            Meta.parse({"queue": require_queue(queue)}, f"--queue {queue!r}")
        self._stop = StopSignal()
        self._info: WorkerInfo
        self._handler: MessageHandler
        self._background = Background(fleet.store, fleet.dispatcher, fleet.settings)

    def run(self) -> int:
        """Serve until SIGTERM or Ctrl-C. Returns the exit status."""
        settings = self._fleet.settings
        log_to_stderr(self._name, settings.log_level)
        with self._fleet:
            self._await_servers()
            self._boot()
        register_tasks(
            self._app, self._fleet.verbs.runnable, lambda: self._handler, min(1, sweep_seconds(settings))
        )
        cancel_on_revoke(self._fleet)
        signals.setup_logging.connect(_keep_our_logging)
        signals.worker_process_init.connect(self._start_slot)
        signals.worker_process_shutdown.connect(self._end_slot)
        signals.worker_ready.connect(self._ready)
        signals.worker_shutting_down.connect(self._stopping)
        # Root is warned against because of pickle, which no worker accepts.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        get_logger().propagate = True
        logging.getLogger("celery.app.trace").setLevel(logging.ERROR)  # It repeats each "put back".
        celery = self._app.Worker(
            hostname=self._publisher.hostname,
            concurrency=self._concurrency,
            queues=[route_of(queue, need) for queue in self._queues for need in (None, *self._info.provides)],
            consumer_cls=ResilientConsumer,
            without_mingle=True,
            without_gossip=True,
            quiet=True,
        )
        gc.freeze()  # Or each slot's garbage collector would touch, and so copy, the pages it inherited.
        celery.start()
        with suppress(Unavailable), self._fleet:
            self._fleet.store.workers.remove(self._info.id)
        log.info("worker stopped")
        return int(celery.exitcode or 0)

    def _await_servers(self) -> None:
        """For up to one lease, since they are often started together with the worker."""
        lease = self._fleet.settings.lease_seconds
        deadline = time.monotonic() + lease
        while True:
            try:
                self._publisher.fleet_id()
                self._fleet.store.database.migrate()
                return
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("not started yet: %s", error.message)
                time.sleep(lease / 10)

    def _boot(self) -> None:
        fleet = self._fleet
        # Check the broker first, so that a mismatch leaves the blob root unclaimed.
        fleet.identity.require_broker(self._publisher.fleet_id(), self._publisher.location)
        fleet.identity.require_blobs()
        fleet.identity.require_broker(
            self._publisher.claim_fleet_id(fleet.identity.fleet_id), self._publisher.location
        )
        tracing.require_exporter()
        fleet.resources.verify_at_boot()
        signing_key(fleet.settings, fleet.store.database)  # A wrong key stops the worker, not each job.
        sandbox = fleet.resources.sandbox_level
        self._info = WorkerInfo(
            uuid.uuid4().hex,
            self._name,
            self._queues,
            self._concurrency,
            this_release(),
            sandbox,
            (*map(fleet.resources.status_of, fleet.verbs.packs.loaded), *fleet.verbs.packs.broken),
            tuple(NodeSets(fleet.store.metadata).register(fleet.resources.node_ids)),
        )
        for pack in fleet.verbs.packs.loaded:
            fleet.store.packs.register(fleet.resources.manifest_of(pack))
        fleet.store.workers.delete_dead()
        fleet.store.workers.heartbeat(self._info, fleet.settings.lease_seconds)

    def _start_slot(self, **_: object) -> None:
        fleet = self._fleet
        self._handler = MessageHandler(fleet, self._publisher, fleet.runner(self._name, self._stop))
        # The pool gives a dead slot's index to its replacement, so there is always one sweeper.
        if current_process().index == 0:
            action = partial(sweep, fleet.store, fleet.dispatcher, fleet.settings, self._info)
            Ticker("sweeper", sweep_seconds(fleet.settings), action)
            Ticker(
                "copies",
                sweep_seconds(fleet.settings),
                ErasedCopies(fleet.settings, fleet.store.metadata).drop,
            )
            self._background.start()
        fleet.resources.sandbox.warm()

    def _end_slot(self, **_: object) -> None:
        self._fleet.close()
        tracing.flush()

    def _ready(self, **_: object) -> None:
        info = self._info
        details = fields(queues=",".join(info.queues), concurrency=info.concurrency, sandbox=info.sandbox)
        log.info("worker %s is ready", info.name, extra=details)

    def _stopping(self, **_: object) -> None:
        self._stop.request(self._fleet.settings.stop_seconds)


def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if anything at all listens to this signal."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
