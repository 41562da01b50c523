"""Who may ask: the tokens, and the checks of `Host` and `Origin`."""

import hmac
import ipaddress
import secrets
from enum import IntEnum

from aiohttp import web
from yarl import URL

from streamer.errors import StreamerError
from streamer.server.credentials import read_secret
from streamer.server.settings import HttpSettings

# Length is what stops guessing. A lockout would let any stranger behind the same proxy shut the gateways out.
MIN_TOKEN_LENGTH = 16
_MIN_DIFFERENT_CHARACTERS = 5


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    ANYONE = 0
    GATEWAY = 1
    ADMIN = 2


class Access:
    def __init__(self, settings: HttpSettings) -> None:
        token = _token("STREAMER_TOKEN", settings.token_file)
        gateway_token = _token("STREAMER_GATEWAY_TOKEN", settings.gateway_token_file)
        if gateway_token is not None and gateway_token == token:
            raise StreamerError("The gateway token equals the main token, so a gateway could delete. Choose another.")
        self.made_token = None if token else secrets.token_urlsafe(24)
        self.twilio_token = read_secret("TWILIO_AUTH_TOKEN", settings.twilio_token_file)
        self._tokens = ((token or self.made_token, Role.ADMIN), (gateway_token, Role.GATEWAY))
        self._public = URL(settings.public_url) if settings.public_url else None
        names = ("localhost", settings.address.host, self._public and self._public.raw_host, *settings.hosts)
        self._hosts = {name.lower() for name in names if name}

    def require(self, needed: Role, token: str | None) -> None:
        role, given = Role.ANYONE, (token or "").encode(errors="replace")
        for known, grants in self._tokens:
            if known and hmac.compare_digest(known.encode(), given):
                role = grants
        if role >= needed:
            return
        if role is Role.GATEWAY:
            raise StreamerError("The gateway token only verifies and identifies. Use the main one.", code="forbidden")
        raise StreamerError(
            "The token is wrong."
            if token
            else "A token is needed: `Authorization: Bearer TOKEN`, or `token` in a WebSocket's start.",
            code="unauthorized",
        )

    def check_source(self, request: web.Request) -> None:
        """Keeps other sites' pages out, including one that has pointed its own name at this machine."""
        here = _origin(f"http://{request.host}")
        if here is None or not (here.raw_host in self._hosts or _is_address(here.raw_host)):
            raise StreamerError(
                f"The host {request.host!r} is not this server's. Give it in http.public_url or http.hosts.",
                code="bad_host",
            )
        if (origin := request.headers.get("Origin")) is not None:
            own = {str(here), str(_origin(f"https://{request.host}")), self._public and str(self._public.origin())}
            if str(_origin(origin)) not in own:
                raise StreamerError(
                    f"Pages from {origin!r} may not use this API. Behind a proxy, set http.public_url.",
                    code="bad_origin",
                )


def bearer(request: web.Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _token(variable: str, file: str | None) -> str | None:
    token = read_secret(variable, file)
    if token and (len(token) < MIN_TOKEN_LENGTH or len(set(token)) < _MIN_DIFFERENT_CHARACTERS):
        raise StreamerError(
            f"The token in {file or variable} could be guessed. Use at least {MIN_TOKEN_LENGTH} random characters, "
            "such as those of `openssl rand -hex 16`."
        )
    return token


def _origin(url: str) -> URL | None:
    try:
        return URL(url).origin()
    except ValueError:
        return None


def _is_address(host: str | None) -> bool:
    """No other site can make a browser send an IP address as the host of its own pages."""
    try:
        ipaddress.ip_address(host or "")
    except ValueError:
        return False
    return True
