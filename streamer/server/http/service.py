"""The web server on the hub's event loop: its routes, the checks before each of them, and the console's files."""

import asyncio
import logging
import sys
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.http import audit, calls, enrolling, household, leaving, model, recordings, speakers
from streamer.server.http.access import Access, Role
from streamer.server.http.errors import error_response, json_response, no_route
from streamer.server.http.openapi import Json, document
from streamer.server.http.routes import Route, Routes
from streamer.server.http.site import Site
from streamer.server.http.sockets import FAREWELL_SECONDS
from streamer.server.http.streaming import stream_call
from streamer.server.http.twilio import stream_twilio
from streamer.server.http.uploads import Uploads
from streamer.server.metrics import CONTENT_TYPE
from streamer.server.settings import Settings
from streamer.transports.addresses import Address, listening_on

_CONSOLE = Path(__file__).with_name("console")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "streamer",
}

log = logging.getLogger(__name__)
routes = Routes("Operations")


@routes("GET", "/healthz", Role.ANYONE)
async def health(site: Site) -> web.Response:
    """Check the worker's health.

    The status is 503 while it drains, or while the store or the broker is away.
    """
    state = site.hub.health()
    return json_response(state, 200 if state.ok else 503)


@routes("GET", "/metrics", Role.GATEWAY)
async def metrics(site: Site) -> web.Response:
    """Read the Prometheus metrics."""
    return web.Response(body=site.hub.metrics.render(), headers={"Content-Type": CONTENT_TYPE})


@routes("GET", "/openapi.json", Role.GATEWAY)
async def openapi(site: Site) -> Json:
    """Read this description of the API."""
    return document(ROUTES, SOCKETS)


ROUTES = [
    *enrolling.routes,
    *speakers.routes,
    *leaving.routes,
    *recordings.routes,
    *calls.routes,
    *speakers.group_routes,
    *household.routes,
    *audit.routes,
    *model.routes,
    *routes,
]
SOCKETS = {"/calls": stream_call, "/enrollments": enrolling.stream_enrollment, "/twilio": stream_twilio}


async def serve_http(hub: Hub, settings: Settings) -> None:
    """Runs until it is cancelled."""
    assert settings.http is not None
    http, address = settings.http, settings.http.address
    site = Site(hub, http, Access(http), Uploads(round(http.max_upload_mb * 1e6)))
    log.addFilter(_is_no_malformed_request)
    runner = web.AppRunner(
        _application(site),
        access_log=None,
        logger=log,
        auto_decompress=False,
        keepalive_timeout=75,
        shutdown_timeout=FAREWELL_SECONDS,
    )
    await runner.setup()
    try:
        with listening_on(address):
            await web.TCPSite(runner, *address, backlog=1024).start()
        address = address._replace(port=runner.addresses[0][1])
        log.info("listening", extra={"address": str(address)})
        _print_link(site, address)
        await asyncio.Future()
    finally:
        await runner.cleanup()


def _print_link(site: Site, address: Address) -> None:
    """On standard output, apart from the logs. A browser never sends the part after #, so no proxy can log it."""
    local = address._replace(host="localhost") if address.host in ("0.0.0.0", "::") else address
    home, token = (site.settings.public_url or f"http://{local}").rstrip("/"), site.access.made_token
    if token or sys.stdout.isatty():
        print(f"Console: {home}/{f'#token={token}' if token else ''}", flush=True)


def _application(site: Site) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            site.access.check_source(request)
            _check_escapes(request)
            response = await handler(request)
        except web.HTTPException as refusal:
            response = no_route(request, refusal)
        except Exception as error:
            response = error_response(error)
        if not response.prepared:
            response.headers.update(_HEADERS)
        return response

    application = web.Application(middlewares=[guard])
    router, plain = application.router, {route.path: route for route in ROUTES if route.method == "GET"}
    for route in ROUTES:
        if route.path not in SOCKETS:
            # The router's own pattern for a field refuses braces, which a name may hold.
            router.add_route(route.method, route.path.replace("}", ":[^/]+}"), partial(route.answer, site))
    for path in SOCKETS:
        router.add_get(path, partial(_socket_or_plain, site, path, plain.get(path)), allow_head=False)
    router.add_route("HEAD", "/healthz", partial(plain["/healthz"].answer, site))
    for file in _CONSOLE.iterdir():
        if file.suffix in _TYPES:
            for path in ("/", "/docs") if file.name == "index.html" else (f"/console/{file.name}",):
                router.add_get(path, partial(_file, file.read_bytes(), _TYPES[file.suffix]))
    return application


def _check_escapes(request: web.Request) -> None:
    """The router would keep a bad escape as text in a path, and put U+FFFD for it in a query."""
    try:
        unquote(request.raw_path, errors="strict")
    except UnicodeError:
        raise StreamerError(
            "The URL is not percent-encoded UTF-8. Write é as %C3%A9, not %E9, and % as %25.", code="bad_request"
        ) from None


async def _socket_or_plain(site: Site, path: str, plain: Route | None, request: web.Request) -> web.StreamResponse:
    if plain is not None and request.headers.get("Upgrade", "").lower() != "websocket":
        return await plain.answer(site, request)
    return await SOCKETS[path](site, request)


async def _file(body: bytes, kind: str, request: web.Request) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8")


def _is_no_malformed_request(record: logging.LogRecord) -> bool:
    """The parser's error quotes the line at fault, which may hold a token. The client has been told."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
