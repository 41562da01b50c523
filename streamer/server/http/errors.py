"""Every error as one JSON object, with its HTTP status."""

import logging

import msgspec
from aiohttp import web

from streamer.errors import StreamerError
from streamer.transports.messages import Failure

STATUSES = {
    400: ("bad_request", "bad_name", "bad_rate"),
    401: ("unauthorized",),
    403: ("forbidden", "bad_host", "bad_origin", "bad_signature"),
    404: ("unknown_speaker", "unknown_group", "empty_group", "unknown_call", "not_found"),
    405: ("method_not_allowed",),
    408: ("timeout",),
    409: ("already_enrolled", "changed_meanwhile", "watchlist", "claim_changed", "call_finished"),
    413: ("too_large", "too_long"),
    415: ("form_upload",),
    422: (
        "bad_audio",
        "two_voices",
        "too_short",
        "too_noisy",
        "clipped",
        "several_voices",
        "different_voice",
        "wrong_sample_rate",
    ),
    429: ("locked",),
    503: ("overloaded", "shutting_down", "store_unavailable"),
}
_STATUS_OF = {code: status for status, codes in STATUSES.items() for code in codes}
# These messages are shared with the command line, and name its options.
_IN_HTTP_TERMS = {
    "already_enrolled": (("Use --add", "Use mode=add"), ("or --replace", "or mode=replace")),
    "two_voices": (("--channel ", "channel="),),
}

log = logging.getLogger(__name__)


def json_response(value: object, status: int) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def as_failure(error: Exception) -> Failure:
    if not isinstance(error, StreamerError):
        log.error("bug in a request", exc_info=error)
        return Failure("internal", "The request failed because of a bug in streamer. See the log.")
    message = str(error).encode(errors="backslashreplace").decode()  # it may quote a header that is not UTF-8
    for option, parameter in _IN_HTTP_TERMS.get(error.code, ()):
        message = message.replace(option, parameter)
    return Failure(error.code, message)


def error_response(error: Exception) -> web.Response:
    failure = as_failure(error)
    response = json_response(failure, _STATUS_OF.get(failure.code, 500))
    if response.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def no_route(request: web.Request, refusal: web.HTTPException) -> web.Response:
    if not isinstance(refusal, web.HTTPMethodNotAllowed):
        return error_response(StreamerError(f"There is no {request.path}. /docs lists the routes.", code="not_found"))
    allowed = ", ".join(sorted(refusal.allowed_methods))
    response = error_response(
        StreamerError(f"{request.path} takes {allowed}, not {request.method}.", code="method_not_allowed")
    )
    response.headers["Allow"] = allowed
    return response
