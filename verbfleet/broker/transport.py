"""kombu's Redis transports, changed to go on consuming while Redis refuses writes, as when it is full.

kombu records each message that it has popped as unacknowledged, and reconnects if that write fails. So a
full Redis would lose the message, and would stop the workers that can drain it.
"""

# mypy: allow-untyped-calls

from contextlib import suppress
from typing import Any

from kombu.transport import redis, virtual
from redis import ResponseError


class QoS(redis.QoS):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._unrecorded: dict[str, Any] = {}

    def append(self, message: Any, delivery_tag: str) -> None:
        try:
            super().append(message, delivery_tag)
        except ResponseError:
            self._unrecorded[delivery_tag] = message
            virtual.QoS.append(self, message, delivery_tag)

    def ack(self, delivery_tag: str) -> None:
        self._unrecorded.pop(delivery_tag, None)
        # A full Redis refuses every transaction, but takes these deletions one by one.
        pipeline = self.channel._create_client().pipeline(transaction=False)
        with suppress(ResponseError):
            self._remove_from_indices(delivery_tag, pipeline).execute()
        virtual.QoS.ack(self, delivery_tag)

    def reject(self, delivery_tag: str, requeue: bool = False) -> None:
        """A message that cannot be put back now returns after the visibility timeout."""
        try:
            super().reject(delivery_tag, requeue)
        except ResponseError:
            virtual.QoS.ack(self, delivery_tag)

    def restore_visible(self, *args: Any, **kwargs: Any) -> None:
        with suppress(ResponseError):
            for tag, message in list(self._unrecorded.items()):
                running = tag in self._delivered and tag not in self._dirty
                super().append(message, tag)
                del self._unrecorded[tag]
                if not running:
                    virtual.QoS.ack(self, tag)
            super().restore_visible(*args, **kwargs)


class Channel(redis.Channel):
    QoS = QoS

    def _size(self, queue: str) -> int:
        """Declaring a queue asks this, and kombu does so in a transaction, which a full Redis refuses."""
        pipeline = self._create_client().pipeline(transaction=False)
        for priority in self.priority_steps:
            pipeline.llen(self._q_for_pri(queue, priority))
        return sum(pipeline.execute())

    def _delete(self, *args: Any, **kwargs: Any) -> None:
        """Closing a channel deletes its broadcast queue, and an error here would leave its sockets open."""
        with suppress(ResponseError):
            super()._delete(*args, **kwargs)

    def _queue_bind(self, *args: Any) -> None:
        """Neither tasks nor broadcasts are routed by the stored bindings, so a worker can do without."""
        with suppress(ResponseError):
            super()._queue_bind(*args)


class SentinelChannel(Channel, redis.SentinelChannel):
    pass


class Transport(redis.Transport):
    Channel = Channel


class SentinelTransport(redis.SentinelTransport):
    Channel = SentinelChannel
