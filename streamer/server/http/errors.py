"""Every error as one JSON object, with its HTTP status."""

import logging

import msgspec
from aiohttp import web

from streamer.errors import StreamerError
from streamer.transports.messages import Failure

# Each status's codes, and what the API's reference says of them.
STATUSES = {
    400: {
        "bad_request": "The query, the body or a message is malformed. The message names the part.",
        "bad_name": "A name is empty, too long, or has control characters or a space at one end.",
        "bad_rate": "`false_accept_rate` is looser than the daemon's, or stricter than the model can promise.",
    },
    401: {"unauthorized": "The token is missing or wrong."},
    403: {
        "forbidden": "This needs the main token, not the gateway's.",
        "enrollment_disabled": "The daemon runs without `--allow-enrollment`.",
        "bad_host": "The `Host` header is not this server's. Add the name to `http.hosts`.",
        "bad_origin": "The request came from another site's page. Behind a proxy, set `http.public_url`.",
        "bad_signature": "Twilio's signature does not match the URL and the auth token.",
    },
    404: {
        "unknown_speaker": "No one is enrolled under that name.",
        "unknown_group": "There is no such group.",
        "empty_group": "The group has no one to compare the voice with.",
        "unknown_recording": "The speaker has no recording of that number.",
        "not_opted_out": "The name has not opted out.",
        "unknown_call": "No worker of the share has had the call, or it is forgotten. Treat it as not accepted.",
        "not_found": "There is no such route.",
    },
    405: {"method_not_allowed": "The route takes other methods. The `Allow` header lists them."},
    408: {"timeout": "The body, or a WebSocket's next message, did not arrive in time."},
    409: {
        "already_enrolled": "The name is taken. Give `mode=add` or `mode=replace`.",
        "changed_meanwhile": "The speaker was deleted or replaced while this went on.",
        "watchlist": "The group is a watch list, so no one is identified in it.",
        "similar_group": "Another group's name differs from this one only in letter case.",
        "claim_changed": "The call has another claim already, and keeps it.",
        "call_finished": "The call has ended, or for an enrollment its speech is no longer kept.",
        "watchlisted": "The caller matches a watch list, so they are not enrolled.",
        "not_accepted": "The call did not end accepted as the speaker to whom it would be added.",
        "interrupted": "The call was cut short, so no one is enrolled from it.",
        "enrolling": "Someone else is being enrolled through the satellites.",
        "no_satellites": "The daemon has neither `[wyoming]` nor `[hermes]` settings.",
        "first_recording": "A speaker's first recording cannot be removed. Replace the speaker instead.",
    },
    410: {"opted_out": "The name has opted out, so it can be neither enrolled nor verified."},
    413: {
        "too_large": "The body is over its limit: `http.max_upload_mb` for audio.",
        "too_long": "The audio lasts longer than `http.max_upload_seconds`.",
    },
    415: {"form_upload": "The body is a form. Send the file itself."},
    422: {
        "bad_audio": "The body is not audio, or is damaged.",
        "two_voices": "The channels hold different voices. Choose one with `channel`.",
        "too_short": "There is too little speech to enroll.",
        "too_noisy": "There is too much noise or music to enroll.",
        "clipped": "The recording is too loud to enroll.",
        "several_voices": "More than one person speaks in the enrollment.",
        "different_voice": "The added speech is not the voice that is enrolled.",
        "replayed": "The call repeats audio that was heard before, so no one is enrolled from it.",
        "wrong_sample_rate": "The audio is not at the sample rate that was stated.",
    },
    429: {"locked": "Too many claims on the name are open or were not accepted. Wait, or unlock it."},
    500: {"internal": "A bug in streamer. The daemon's log has the details."},
    503: {
        "overloaded": "The daemon has too many calls or uploads. Try again.",
        "shutting_down": "The daemon is stopping. Try again, or ask another.",
        "worker_unavailable": "A worker that may have the call did not answer. Try again.",
        "store_unavailable": "The database is away, busy or full. Try again.",
    },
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
    return msgspec.structs.replace(Failure.of(error), message=message)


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
