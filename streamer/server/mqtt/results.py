"""Publishing a call's events."""

from streamer.engine.events import Update
from streamer.server.calls.audit import RepeatedCallError
from streamer.transports.messages import CallResult, Event, Failure, Ready, Refused, Stored, encode_event
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.client import Client

_KINDS = {
    Ready: "ready",
    Update: "score",
    Stored: "enrolled",
    Refused: "refused",
    CallResult: "result",
    Failure: "error",
}


def publish_event(client: Client, call_id: str, event: Event, **labels: str) -> None:
    """Another score follows in 250 ms, so only the rest is worth an acknowledgement. A repeated start gets nothing."""
    if not (isinstance(event, Failure) and event.code == RepeatedCallError.code):
        kind = _KINDS[type(event)]
        client.publish(
            topics.result(call_id, kind), encode_event(event, call_id=call_id, **labels), int(kind != "score")
        )
