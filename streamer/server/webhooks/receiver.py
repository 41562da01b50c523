"""One signed request to the site's receiver."""

import binascii
import ssl
from base64 import b64decode
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from standardwebhooks.webhooks import Webhook

from streamer.errors import StreamerError
from streamer.server.credentials import read_secret
from streamer.server.settings import WebhookSettings

TIMEOUT_SECONDS = 10
_VARIABLE = "STREAMER_WEBHOOK_SECRET"
_LEAST_SECRET_BYTES = 16


class Receiver:
    """It follows no redirect and uses no proxy, so that a message goes to the settings' address alone."""

    def __init__(self, settings: WebhookSettings) -> None:
        url = urlsplit(settings.url)
        self._host, self._target = url.netloc, (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._signer = Webhook(_secret(settings))
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file) if url.scheme == "https" else None
        except OSError as error:
            raise StreamerError(f"{settings.ca_file} cannot be read as certificates: {error.strerror}.") from None

    def post(self, message_id: str, body: bytes) -> str | None:
        """Blocks. Gives what went wrong, or None once the receiver has taken the message."""
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "streamer",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body.decode()),
        }
        try:
            with closing(self._connection()) as connection:
                connection.request("POST", self._target, body, headers)
                with connection.getresponse() as response:
                    return None if 200 <= response.status < 300 else f"status {response.status}"
        except (OSError, HTTPException) as error:
            return f"{type(error).__name__}: {error}"[:200]

    def _connection(self) -> HTTPConnection:
        if self._tls is None:
            return HTTPConnection(self._host, timeout=TIMEOUT_SECONDS)
        return HTTPSConnection(self._host, timeout=TIMEOUT_SECONDS, context=self._tls)


def _secret(settings: WebhookSettings) -> bytes:
    text = (read_secret(_VARIABLE, settings.secret_file) or "").removeprefix("whsec_")
    try:
        secret = b64decode(text + "=" * (-len(text) % 4), validate=True)
    except binascii.Error:
        secret = b""
    if len(secret) < _LEAST_SECRET_BYTES:
        raise StreamerError(
            f"Webhooks need a secret of at least {_LEAST_SECRET_BYTES} bytes, in base64, in "
            f"{settings.secret_file or _VARIABLE}. Make one with `echo whsec_$(openssl rand -base64 32)`."
        )
    return secret
