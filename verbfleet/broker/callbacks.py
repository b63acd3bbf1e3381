"""Sends the tasks that follow a job in a Celery canvas, as a Celery worker would after a task."""

import uuid
from typing import Any

from celery.app.task import Context
from celery.backends.redis import RedisBackend
from celery.exceptions import CeleryError
from kombu.exceptions import OperationalError

from verbfleet.broker.app import create_app
from verbfleet.broker.connection import address, connect, redis_errors
from verbfleet.broker.publisher import TASK_PREFIX
from verbfleet.errors import Unavailable
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import DEFAULT_QUEUE
from verbfleet.settings import Settings


class CallbackSender:
    def __init__(self, settings: Settings, url: str) -> None:
        class Backend(RedisBackend):  # type: ignore[misc]
            client = connect(url)

            def on_task_call(self, *_: object) -> None:
                """Nothing here waits for the tasks that it sends."""

        self._location = address(url)
        self._app = create_app(settings, Backend)
        self._app.conf.broker_transport_options["max_retries"] = 0
        self._app.conf.update(
            task_default_queue="celery",
            task_routes={f"{TASK_PREFIX}*": {"queue": DEFAULT_QUEUE}},
            task_ignore_result=False,
            task_publish_retry=False,
            result_expires=settings.result_ttl_seconds,
            result_backend_transport_options={"retry_policy": {"max_retries": 0}},
        )

    def send(self, task_id: str, signatures: JsonObject, result: JsonObject, failure: str | None) -> None:
        """`signatures` has a Celery request's `callbacks`, `errbacks`, `chain`, `chord` and `group`."""
        request = Context(signatures, id=task_id, delivery_info={})
        for kind in ("callbacks", "errbacks"):
            for position, signature in enumerate(signatures.get(kind) or ()):
                # A callback may be sent twice. With one id, its receiver can tell.
                stable_id = uuid.uuid5(uuid.NAMESPACE_URL, f"verbfleet:{task_id}:{kind}:{position}")
                signature.setdefault("options", {}).setdefault("task_id", str(stable_id))
        try:
            with redis_errors(self._location):
                if failure:
                    self._app.backend.mark_as_failure(task_id, CeleryError(failure), request=request)
                else:
                    self._send_result(request, result)
        except OperationalError as error:
            raise Unavailable(f"Redis at {self._location} took no callback: {type(error).__name__}") from None

    def _send_result(self, request: Any, result: JsonObject) -> None:
        lineage = {"parent_id": request.id, "root_id": request.root_id or request.id}
        for callback in request.callbacks or ():
            self._app.signature(callback).apply_async((result,), **lineage)
        if request.chain:
            *later, following = request.chain
            self._app.signature(following).apply_async((result,), chain=later, **lineage)
        self._app.backend.mark_as_done(request.id, result, request=request, store_result=False)
