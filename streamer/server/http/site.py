"""What every handler is given."""

from dataclasses import dataclass

from streamer.server.calls.hub import Hub
from streamer.server.http.access import Access
from streamer.server.http.uploads import Uploads
from streamer.server.settings import HttpSettings
from streamer.store import Store

VIA = "http"


@dataclass(frozen=True)
class Site:
    hub: Hub
    settings: HttpSettings
    access: Access
    uploads: Uploads

    @property
    def store(self) -> Store:
        """It blocks, so call it through `hub.threads.store`."""
        return self.hub.roster.store

    @property
    def actor(self) -> str:
        """Who the audit log says made a change."""
        return f"{VIA}:{self.hub.worker}"
