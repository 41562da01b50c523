"""/metrics and /healthz on a port of their own, with no web server installed.

It answers from the event loop on purpose: a daemon whose loop is stuck must fail its health check.
"""

import asyncio
from contextlib import suppress

import msgspec

from streamer.server.calls.hub import Hub
from streamer.server.metrics import CONTENT_TYPE
from streamer.transports.addresses import Address, listening_on

_MAX_REQUEST_BYTES = 8192
_REQUEST_SECONDS = 5


async def serve_monitor(hub: Hub, address: Address) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_SECONDS)
            method, _, target = request.partition(b" ")
            status, kind, body = _page(hub, target.split(b" ")[0].split(b"?")[0])
            head = f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + (b"" if method == b"HEAD" else body))
        writer.close()

    with listening_on(address):
        server = await asyncio.start_server(answer, *address, limit=_MAX_REQUEST_BYTES)
    await server.serve_forever()


def _page(hub: Hub, path: bytes) -> tuple[str, str, bytes]:
    if path == b"/metrics":
        return "200 OK", CONTENT_TYPE, hub.metrics.render()
    if path == b"/healthz":
        health = hub.health()
        return "200 OK" if health.ok else "503 Service Unavailable", "application/json", msgspec.json.encode(health)
    return "404 Not Found", "text/plain", b"There are /metrics and /healthz.\n"
