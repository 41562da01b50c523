"""What can go wrong with the store."""

from datetime import UTC, datetime

from streamer.errors import StreamerError


class StoreError(StreamerError):
    """The store itself is at fault, not the request.

    Codes: `store_unavailable` (the database is away, busy, full or damaged), `bad_key`, `bad_store`.
    """

    code = "store_unavailable"


class NotFoundError(StreamerError):
    """Codes: `unknown_speaker`, `opted_out`, `not_opted_out`, `unknown_recording`, `unknown_group`, `empty_group`."""

    code = "unknown_speaker"


class ConflictError(StreamerError):
    """Codes: `already_enrolled`, `changed_meanwhile`, `first_recording`, `watchlist`, `similar_group`."""

    code = "already_enrolled"


class LockedError(StreamerError):
    """Too many claims on one name have not ended accepted. `until` is in seconds since the epoch."""

    code = "locked"

    def __init__(self, name: str, until: float) -> None:
        super().__init__(
            f"Too many claims on {name} are open or were not accepted. The lock lifts at {timestamp(until)}, "
            "or with `streamer speakers unlock`."
        )
        self.until = until


def unknown_speaker(name: str) -> NotFoundError:
    return NotFoundError(f"No speaker is named {name}. `streamer speakers list` shows who is enrolled.")


def opted_out(name: str) -> NotFoundError:
    return NotFoundError(
        f"{name} has opted out, so no voice is kept under that name. `streamer speakers opt-in` allows one again.",
        code="opted_out",
    )


def speaker_gone() -> ConflictError:
    """It names no one, because it outlives the speaker."""
    return ConflictError("The speaker of this call has been deleted or replaced.", code="changed_meanwhile")


def unknown_group(name: str) -> NotFoundError:
    return NotFoundError(f"No group is named {name}. `streamer speakers groups` lists them.", code="unknown_group")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
