"""One connection to the broker, from its opening to its loss. The only module that knows gmqtt.

It works around gmqtt's faults, in part through private names, so the version is pinned. docs/mqtt.md says why gmqtt.
"""

import asyncio
import logging
import math
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import gmqtt
from gmqtt.storage import PersistentStorage

from streamer.errors import StreamerError
from streamer.transports.addresses import Address, describe
from streamer.transports.mqtt.broker import PASSWORD_VARIABLE, BrokerError, BrokerRefusalError

MAX_MESSAGE_BYTES = 16 << 20  # the broker drops a larger message instead of sending it here
_KEEPALIVE_SECONDS = 10
_CONNECT_SECONDS = 5
_WILL_SECONDS = 24 * 3600  # the names of dead workers do not pile up on the broker
_DISCONNECT_WITH_WILL = 4
_FIRST_FAILURE_CODE = 128
_TOO_LARGE = 0x95
_REFUSALS = {
    0x87: "not authorized, so check its ACL",
    0x8F: "it does not take such a filter",
    0x90: "it does not take such a topic",
    _TOO_LARGE: "it is larger than the broker's limit",
    0x97: "a quota is exceeded",
    0x9E: "it has no shared subscriptions",
    0xA2: "it has no wildcard subscriptions",
}
_PUBLISH_HEADER_BYTES = 10

log = logging.getLogger(__name__)

# gmqtt complains of much that this module handles, but it is also where an exception in a callback shows.
logging.getLogger("gmqtt").setLevel(logging.ERROR)
logging.getLogger("gmqtt.mqtt.handler").addFilter(lambda record: bool(record.exc_info))


class Message(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False


class Subscribe(NamedTuple):
    """`on_answer` gets None if the broker agrees to all the filters. What it raises ends the connection."""

    filters: Mapping[str, int]
    on_answer: Callable[[StreamerError | None], None]


class Unsubscribe(NamedTuple):
    filters: list[str]


Outgoing = Message | Subscribe | Unsubscribe


class _SingleUseClient(gmqtt.Client):  # type: ignore[misc]
    async def reconnect(self, delay: bool = False) -> None:
        """gmqtt's own has no back-off, and forgets subscriptions."""


class _InFlight(PersistentStorage):  # type: ignore[misc]
    """gmqtt's storage is the only place where it shows that a message was acknowledged."""

    def __init__(self, on_acknowledged: Callable[[], None]) -> None:
        super().__init__()
        self.messages: dict[int, Message] = {}
        self.sending: Message
        self._on_acknowledged = on_acknowledged

    def push_message(self, mid: int, raw_package: bytes) -> None:
        self.messages[mid] = self.sending

    def remove_message_by_mid(self, mid: int) -> None:
        self.messages.pop(mid, None)
        self._on_acknowledged()


class Connection:
    """`on_room` is called when a `send` that was turned away is worth trying again."""

    def __init__(
        self,
        client_id: str,
        will: Message | None,
        on_message: Callable[[str, bytes, bool], None],
        on_room: Callable[[], None],
    ) -> None:
        loop = asyncio.get_running_loop()
        self._lost = asyncio.Event()
        self._refusal: StreamerError | None = None
        self._subscribing: dict[int, Subscribe] = {}
        self._in_flight = _InFlight(on_room)
        self.unacknowledged = self._in_flight.messages

        def subscribed(_: Any, mid: int, codes: tuple[int, ...], __: Any) -> None:
            loop.call_soon(on_room)  # gmqtt frees the packet id only after this callback
            self._subscribed(self._subscribing.pop(mid), codes)

        self._client = _SingleUseClient(
            client_id,
            will_message=will and gmqtt.Message(*will, message_expiry_interval=_WILL_SECONDS),
            persistent_storage=self._in_flight,
            maximum_packet_size=MAX_MESSAGE_BYTES,
            # With Mosquitto's default of 20, a `start` that waits its turn is overtaken by its own QoS 0 audio.
            receive_maximum=65535,
        )
        # gmqtt drops a PUBACK's reason code, and so takes a refusal for a delivery.
        self._handler = self._client._package_handler
        self._free_packet_id, self._handler._handle_puback_packet = self._handler._handle_puback_packet, self._answered
        self._largest_packet = math.inf
        self._client.on_message = lambda _, topic, payload, __, flags: on_message(topic, payload, flags["retain"])
        self._client.on_subscribe = subscribed
        self._client.on_unsubscribe = lambda *_: loop.call_soon(on_room)
        self._client.on_disconnect = lambda *_: self._lost.set()

    def log_in(self, username: str, password: str | None) -> None:
        self._client.set_auth_credentials(username, password)

    async def open(self, address: Address, tls: ssl.SSLContext | None) -> None:
        # gmqtt waits for ever on a broker that hangs up without an answer.
        opening = asyncio.create_task(self._client.connect(*address, ssl=tls, keepalive=_KEEPALIVE_SECONDS))
        lost = asyncio.create_task(self._lost.wait())
        try:
            await asyncio.wait([opening, lost], timeout=_CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if lost.done():
                await asyncio.wait([opening], timeout=0.1)  # a refusal comes just before the hang-up
            if opening.done():
                opening.result()
                [self._largest_packet] = self._handler._connack_properties.get("maximum_packet_size", [math.inf])
            elif lost.done():
                raise ConnectionResetError
            else:
                raise BrokerError(f"The broker at {address} did not answer in {_CONNECT_SECONDS} s.")
        except gmqtt.MQTTConnectError as error:
            raise _refusal(address, error.message.removeprefix("Connection Refused: ").lower()) from None
        except ssl.SSLCertVerificationError as error:
            raise BrokerRefusalError(
                f"The certificate of the broker at {address} is not trusted: {error.verify_message.rstrip('.')}. "
                "Check the host name, and give the certificate of its authority."
            ) from None
        except ssl.SSLError as error:
            raise BrokerError(f"TLS with the broker at {address} failed: {error.reason}.") from None
        except ConnectionResetError:
            hint = "It may want a client certificate, have no TLS on this port" if tls else "It may want TLS"
            raise BrokerError(f"The broker at {address} hung up. {hint}, or not speak MQTT 5.") from None
        except OSError as error:
            raise BrokerError(f"Cannot reach the broker at {address}: {describe(error)}.") from None
        finally:
            opening.cancel()
            lost.cancel()

    def send(self, item: Outgoing) -> bool:
        """False when the broker already has as many unanswered packets as it allows."""
        if isinstance(item, Message) and item.qos and _size(item) > self._largest_packet:
            # The broker would hang up on every call, and again each time that the message was sent anew.
            _log_refusal(item, _TOO_LARGE)
            return True
        try:
            if isinstance(item, Message):
                self._in_flight.sending = item
                self._client.publish(*item)
            elif isinstance(item, Subscribe):
                mid = self._client.subscribe([gmqtt.Subscription(*entry) for entry in item.filters.items()])
                self._subscribing[mid] = item
            else:
                self._client.unsubscribe(item.filters)
        except OverflowError:
            return False
        finally:
            self._client.subscriptions.clear()  # gmqtt would search this list at every answer, for no use here
        return True

    async def until_lost(self) -> None:
        # gmqtt gives up on a silent broker, but does not say so while it has data that it cannot write.
        while self._client.is_connected and not self._lost.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), 1)
        if self._refusal is not None:
            raise self._refusal

    async def close(self) -> None:
        with suppress(OSError):  # TimeoutError is one
            await asyncio.wait_for(self._client.disconnect(_DISCONNECT_WITH_WILL), 1)

    def _answered(self, command: int, puback: bytes) -> None:
        message, code = self.unacknowledged.get(int.from_bytes(puback[:2])), int.from_bytes(puback[2:3])
        if message is not None and code >= _FIRST_FAILURE_CODE:
            _log_refusal(message, code)
        self._free_packet_id(command, puback)

    def _subscribed(self, request: Subscribe, codes: tuple[int, ...]) -> None:
        refusals = (
            StreamerError(f"The broker refused a subscription to {name}: {_cause(code)}.", code="broker_refused")
            for name, code in zip(request.filters, codes, strict=True)
            if code >= _FIRST_FAILURE_CODE
        )
        try:
            request.on_answer(next(refusals, None))
        except StreamerError as error:
            self._refusal = error
            self._lost.set()


def _size(message: Message) -> int:
    return _PUBLISH_HEADER_BYTES + len(message.topic.encode()) + len(message.payload)


def _cause(code: int) -> str:
    return _REFUSALS.get(code, f"reason code {code}")


def _log_refusal(message: Message, code: int) -> None:
    log.error("The broker refused a message on %s: %s.", message.topic, _cause(code), extra={"topic": message.topic})


def _refusal(address: Address, reason: str) -> BrokerError:
    if reason in ("not authorized", "bad user name or password"):
        return BrokerRefusalError(
            f"The broker at {address} refused the login: {reason}. "
            f"Check the user in its URL, and the password in {PASSWORD_VARIABLE} or the password file."
        )
    return BrokerError(f"The broker at {address} refused the connection: {reason}.")
