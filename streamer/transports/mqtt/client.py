"""An MQTT 5 client that stays connected."""

import asyncio
import logging
import random
import secrets
from collections import deque
from collections.abc import Callable, Mapping

from streamer.errors import StreamerError
from streamer.transports.mqtt.broker import Broker, BrokerError, BrokerRefusalError
from streamer.transports.mqtt.connection import Connection, Message, Outgoing, Subscribe, Unsubscribe

_FIRST_DELAY, _LONGEST_DELAY = 0.2, 5.0
_MAX_WAITING = 50_000
_FILTERS_A_PACKET = 8  # the most that AWS IoT takes

log = logging.getLogger(__name__)


class Client:
    """Nothing here blocks, and everything is sent in the order asked. QoS 1 messages outlast a lost connection.

    One that the broker refuses is logged as an error, and is not sent again behind those that followed it.

    Subscriptions end with their connection: `on_connect` makes them again. `on_message` gets the topic, the
    payload, and whether the broker replayed the message from its retained ones.
    """

    def __init__(
        self,
        broker: Broker,
        *,
        on_message: Callable[[str, bytes, bool], None],
        on_connect: Callable[[], None],
        on_disconnect: Callable[[], None] = lambda: None,
        will: Message | None = None,
    ) -> None:
        self._broker, self._will = broker, will
        self._password, self._tls = broker.password(), broker.tls()
        self._on_message, self._on_connect, self._on_disconnect = on_message, on_connect, on_disconnect
        # Kept across connections, so that the broker retires the old one, will and all, before the new one speaks.
        self._id = f"streamer-{secrets.token_hex(7)}"
        self._connection: Connection | None = None
        self._waiting: deque[Outgoing] = deque()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> None:
        if (self.connected or qos) and len(self._waiting) < _MAX_WAITING:
            self._send(Message(topic, payload, qos, retain))
        elif qos:
            log.error("message dropped: too many wait for the broker", extra={"topic": topic})

    def subscribe(
        self,
        filters: Mapping[str, int],
        then: Callable[[], None] | None = None,
        otherwise: Callable[[StreamerError], None] | None = None,
    ) -> None:
        """Subscribes to each filter at its QoS, and calls `then` once the broker has agreed to them all.

        If it refuses any, `otherwise` gets the error. Without that, `run` raises it.
        """
        packets, answers = _packets(list(filters)), list[StreamerError | None]()

        def on_answer(answer: StreamerError | None) -> None:
            answers.append(answer)
            if len(answers) < len(packets):
                return
            if refusal := next(filter(None, answers), None):
                if otherwise is None:
                    raise refusal
                otherwise(refusal)
            elif then is not None:
                then()

        if self.connected:
            for names in packets:
                self._send(Subscribe({name: filters[name] for name in names}, on_answer))

    def unsubscribe(self, filters: list[str]) -> None:
        if self.connected:
            for names in _packets(filters):
                self._send(Unsubscribe(names))

    async def flush(self, seconds: float = 2.0) -> None:
        """Waits, at most this long, until the broker has acknowledged everything."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while (self._waiting or (self._connection and self._connection.unacknowledged)) and loop.time() < deadline:
            await asyncio.sleep(0.005)

    async def run(self, *, patient: bool = True) -> None:
        """Stays connected until cancelled. Unless `patient`, a broker that is away at the start is an error.

        A refusal is an error at the start too, but later on it is retried: the calls that are open need not suffer
        from a mistake in the broker's settings that is about to be undone.
        """
        delay, was_connected = _FIRST_DELAY, False
        while True:
            connection = self._new_connection()
            try:
                await connection.open(self._broker.address, self._tls)
                delay, was_connected = _FIRST_DELAY, True
                await self._stay(connection)
            except BrokerError as error:
                if not was_connected and (not patient or isinstance(error, BrokerRefusalError)):
                    raise
                log.warning("broker unavailable", extra={"cause": str(error)})
            finally:
                await connection.close()
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LONGEST_DELAY)

    def _new_connection(self) -> Connection:
        connection = Connection(self._id, self._will, self._on_message, self._send_waiting)
        if self._broker.username:
            connection.log_in(self._broker.username, self._password)
        return connection

    async def _stay(self, connection: Connection) -> None:
        log.info("broker connected", extra={"broker": str(self._broker.address)})
        held, self._waiting, self._connection = self._waiting, deque(), connection
        try:
            # Subscriptions go first, so that no answer to a held message is missed.
            self._on_connect()
            self._waiting += held
            self._send_waiting()
            await connection.until_lost()
        finally:
            unsent = [item for item in self._waiting if isinstance(item, Message) and item.qos]
            self._waiting, self._connection = deque([*connection.unacknowledged.values(), *unsent]), None
        log.warning("broker lost", extra={"broker": str(self._broker.address)})
        self._on_disconnect()

    def _send(self, item: Outgoing) -> None:
        self._waiting.append(item)
        self._send_waiting()

    def _send_waiting(self) -> None:
        while self._waiting and self._connection is not None and self._connection.send(self._waiting[0]):
            self._waiting.popleft()


def _packets(filters: list[str]) -> list[list[str]]:
    return [filters[first : first + _FILTERS_A_PACKET] for first in range(0, len(filters), _FILTERS_A_PACKET)]
