"""The Celery app of workers and of Flower."""

import math
import os

from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

from verbfleet.broker.url import RedisUrl
from verbfleet.errors import Misconfigured
from verbfleet.schemas.job import DEFAULT_QUEUE
from verbfleet.settings import Settings

SOCKET_TIMEOUT_SECONDS = 10
UNACKED_KEY = "verbfleet:unacked"
_TRANSPORTS = "verbfleet.broker.transport"

# Celery prefers these to its configuration, and they would be meant for some other app.
_FOREIGN_VARIABLES = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND", "CONFIG_MODULE")


def require_broker(settings: Settings) -> str:
    if settings.broker_url is None:
        raise Misconfigured(
            "VERBFLEET_BROKER_URL is not set; name a Redis (redis://HOST:6379/0), or run `verbfleet up`"
        )
    return settings.broker_url


def create_app(settings: Settings, backend: type | None = None) -> Celery:
    """A worker's has no result `backend`, so that nothing but `Publisher.post` can store a job's result."""
    for name in _FOREIGN_VARIABLES:
        os.environ.pop(f"CELERY_{name}", None)
    lease, server = settings.lease_seconds, RedisUrl.parse(require_broker(settings))
    # kombu chooses the transport by the URL's scheme.
    TRANSPORT_ALIASES.update(redis=f"{_TRANSPORTS}:Transport", sentinel=f"{_TRANSPORTS}:SentinelTransport")
    app = Celery("verbfleet", set_as_current=False, fixups=[], backend=backend)
    app.conf.update(
        broker_url=server.for_celery(),
        broker_use_ssl=server.tls or None,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "socket_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_keepalive": True,
            **server.tuning,
            "master_name": server.options.master_name,
            "sentinel_kwargs": server.sentinel_arguments(SOCKET_TIMEOUT_SECONDS),
            # Under kombu's shared names, the short timeout below would repeat other apps' tasks too.
            "unacked_key": UNACKED_KEY,
            "unacked_index_key": f"{UNACKED_KEY}-index",
            "unacked_mutex_key": f"{UNACKED_KEY}-mutex",
            # A killed worker's messages return after this. So do those of long jobs, whose claim then fails.
            "visibility_timeout": lease,
            "unacked_restore_interval": lease / 5,
            "unacked_restore_throttle": 1,
            "unacked_mutex_expire": math.ceil(lease / 3),
        },
        accept_content=["json"],
        task_default_queue=DEFAULT_QUEUE,
        task_ignore_result=True,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        worker_pool="prefork",
        worker_pool_start_method="fork",
        worker_proc_alive_timeout=60,
        worker_lost_wait=1,
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_disable_rate_limits=True,
        worker_redirect_stdouts=False,
    )
    return app
