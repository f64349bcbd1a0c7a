"""Reads one queue, in order, as its only consumer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stormsift.broker.publisher import ID, SIGNAL, TICK
from stormsift.broker.session import Session
from stormsift.decode.shape import Message
from stormsift.errors import UnavailableError
from stormsift.settings.services import Broker
from stormsift.settings.types import MINUTE

PREFETCH = 5000
"""Constant: after a change, ActiveMQ redelivers out of order."""
BEAT_SECONDS = 1
SILENCE_SECONDS = 5
"""After this long without a sign of life, the broker gives a frozen consumer's place to its successor."""
BEHIND = 250_000
LINGER_SECONDS = 0.05
LONGEST_ID = 200


class Consumer:
    """After any `UnavailableError` it connects again, and all that was not acknowledged comes again."""

    def __init__(self, settings: Broker, queue: str) -> None:
        self._settings, self._queue = settings, queue
        self._session: Session | None = None
        self._ticked_at = 0.0
        self._tick_is_out = False
        self.confirmed = 0
        """The last step whose acknowledgement the broker has stored."""

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session, self._tick_is_out = None, False

    @contextmanager
    def _connected(self) -> Iterator[Session]:
        try:
            if self._session is None:
                beats = f"{SILENCE_SECONDS * 1000},{BEAT_SECONDS * 1000}"
                self._session = Session(self._settings, {"client-id": f"spout of {self._queue}", "heart-beat": beats})
                prefetch = {"activemq.prefetchSize": str(PREFETCH)}
                self._session.stomp.subscribe(f"/queue/{self._queue}", "0", "client", prefetch)
                self._session.transport.flush()
            yield self._session
        except UnavailableError:
            self.close()
            raise

    def take(self, timeout: float, most_bytes: int) -> list[Message]:
        """What has arrived. Behind a backlog it gathers for a moment, as large steps are cheaper."""
        messages: list[Message] = []
        with self._connected() as session:
            self.keep_alive()
            size, deadline = 0, time.monotonic() + timeout
            while size < most_bytes and (frames := session.read(deadline - time.monotonic())) is not None:
                now, first = time.time_ns() // 1000, not messages
                for command, headers, body in frames:
                    if command == "RECEIPT":
                        self.confirmed = int(headers["receipt-id"])
                        continue
                    stamp, own_id = headers.get("timestamp", ""), headers.get(ID, "")
                    arrival = min(int(stamp) * 1000 or now, now + MINUTE) if stamp.isdecimal() else now
                    usable = own_id and len(own_id) <= LONGEST_ID and own_id.isprintable()
                    messages.append(Message(own_id if usable else headers["message-id"], body, arrival, headers))
                    size += len(body)
                if first and messages:
                    deadline = time.monotonic() + LINGER_SECONDS * (now - messages[0].arrival > BEHIND)
            if not messages and time.monotonic() - session.transport.heard_at > 2 * SILENCE_SECONDS:
                raise UnavailableError("ActiveMQ has stopped answering.")
        self._tick_is_out &= not messages
        return messages

    def acknowledge(self, messages: Sequence[Message], step: int) -> None:
        """These and all before them.

        Asking for a receipt makes the broker sync its journal, but once for each message, so only the last asks.
        """
        with self._connected() as session:
            if len(messages) > 1:
                session.stomp.ack(messages[-2].headers["ack"])
            session.stomp.ack(messages[-1].headers["ack"], receipt=str(step))
            session.transport.flush()

    def tick(self) -> None:
        """Send a tick through the queue, where it waits behind any backlog. One at a time is enough."""
        if not self._tick_is_out or time.monotonic() - self._ticked_at > 10 * SILENCE_SECONDS:
            with self._connected() as session:
                session.stomp.send(f"/queue/{self._queue}", "", headers={SIGNAL: TICK, "persistent": "true"})
                session.transport.flush()
            self._tick_is_out, self._ticked_at = True, time.monotonic()

    def keep_alive(self) -> None:
        if self._session and time.monotonic() - self._session.transport.sent_at > BEAT_SECONDS:
            with self._connected() as session:
                session.transport.flush()
