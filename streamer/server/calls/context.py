"""What a worker's calls share."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from streamer.server.calls.audit_writer import AuditWriter
from streamer.server.calls.batcher import Batcher
from streamer.server.calls.records import CallRecord
from streamer.server.calls.threads import Threads
from streamer.server.settings import CallSettings
from streamer.transports.messages import Event


class CallContext(NamedTuple):
    """`note` hears every event before the call's transport does. A worker waits for what it has `spawn`ed before it
    stops. `learning` bounds the accepted calls that wait to be learned from."""

    worker: str
    settings: CallSettings
    threads: Threads
    batcher: Batcher
    audit_writer: AuditWriter
    note: Callable[[CallRecord, Event], None]
    learning: asyncio.Semaphore
    spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
