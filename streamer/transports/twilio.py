"""Twilio Media Streams: its JSON messages, and the signature on its WebSocket handshake."""

import base64
import difflib
import hmac
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from streamer.errors import StreamerError
from streamer.transports.messages import Metadata, Start, parse_metadata

_PARAMETERS = ("claim", "group", "watchlist", "false_accept_rate", "allow_unenrolled", "metadata")


class _Format(msgspec.Struct, rename="camel"):
    encoding: Literal["audio/x-mulaw"]
    sample_rate: Literal[8000]
    channels: Literal[1]


class Stream(msgspec.Struct, rename="camel"):
    """What a `start` message says."""

    call_sid: str
    tracks: list[str]
    media_format: _Format
    custom_parameters: dict[str, str] = {}

    @property
    def metadata(self) -> Metadata | None:
        return parse_metadata(self.custom_parameters.get("metadata"))

    def request(self) -> Start:
        """Parameters that are meant for other programs are ignored, but a misspelled one must not pass for none."""
        if "inbound" not in self.tracks:
            raise StreamerError('The stream lacks the caller\'s voice. Use track="inbound_track".', code="bad_request")
        for name in self.custom_parameters.keys() - _PARAMETERS:
            if name == "enroll":
                raise StreamerError(
                    "A stream's parameters cannot enroll. Use POST /calls/{CallSid}/enroll.", code="forbidden"
                )
            if meant := difflib.get_close_matches(name.strip().lower(), _PARAMETERS, n=1, cutoff=0.8):
                raise StreamerError(f"The parameter {name!r} is unknown. Write {meant[0]!r}.", code="bad_request")
        given: dict[str, object] = {name: text for name, text in self.custom_parameters.items() if name in _PARAMETERS}
        given["metadata"] = self.metadata
        try:
            if (lists := self.custom_parameters.get("watchlist", "")).startswith('["'):  # A parameter cannot repeat.
                given["watchlist"] = msgspec.json.decode(lists, type=list[str])
            return msgspec.convert({"encoding": "pcmu", "needs_end": True, **given}, Start, strict=False)
        except msgspec.DecodeError as error:
            raise StreamerError(f"The stream's parameters are not valid: {error}.", code="bad_request") from None


class _Media(msgspec.Struct, gc=False):
    track: Literal["inbound", "outbound"]
    payload: bytes


class Message(msgspec.Struct, gc=False):
    """`event` is connected, start, media, dtmf, mark or stop, or one that Twilio adds later."""

    event: str
    start: Stream | None = None
    media: _Media | None = None

    def __post_init__(self) -> None:
        if self.event == "media" and self.media is None:
            raise ValueError("a media event has no media")

    @property
    def audio(self) -> bytes:
        """The caller's mu-law bytes, if there are any. The outbound track is what the caller hears."""
        return self.media.payload if self.media is not None and self.media.track == "inbound" else b""


def is_signed(signature: str, url: str, auth_token: str) -> bool:
    """Whether Twilio signed the handshake for this stream URL: an HMAC-SHA1 of it, as there are no form fields.

    Twilio documents that what it signs may gain a trailing slash and lose its port. Its own validator also tries the
    default port written out.
    """
    parts = urlsplit(url)
    host, _, port = parts.netloc.rpartition(":")
    hosts = (parts.netloc, host if port.isdecimal() else f"{parts.netloc}:443")
    forms = [f"{parts.scheme}://{host}{parts.path}{slash}" for host in hosts for slash in ("", "/")]
    expected = (base64.b64encode(hmac.digest(auth_token.encode(), form.encode(), "sha1")) for form in forms)
    return any(hmac.compare_digest(one, signature.encode(errors="replace")) for one in expected)
