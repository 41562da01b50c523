"""A speaker's dated recordings, and which of them are kept."""

from collections.abc import Sequence
from itertools import accumulate

import msgspec

FIRST = 1
MAX_RECORDINGS = 10
# Of the speech between the first recording and the newest. It bounds the time that a voiceprint takes to make.
MAX_SECONDS_BETWEEN = 60
_BYTES_PER_SECOND = 16000


class StoredRecording(msgspec.Struct, frozen=True):
    """16-bit little-endian samples: `speech` at 8 kHz, and `wideband` the same stretch at 16 kHz if it had that."""

    number: int
    recorded_at: float
    snr_db: float | None
    call_id: str | None
    speech: bytes
    wideband: bytes | None

    @property
    def seconds(self) -> float:
        return len(self.speech) / _BYTES_PER_SECOND


class RecordingInfo(msgspec.Struct, frozen=True):
    """What may be shown of a recording. `call_id` is the call that it came from, if any."""

    number: int
    recorded_at: str
    speech_seconds: float
    snr_db: float | None
    wideband: bool
    call_id: str | None


def with_room_for_one(recordings: Sequence[StoredRecording]) -> list[StoredRecording]:
    """Those that stay when another is added: the first, which every addition must match, and the latest."""
    first, *later = recordings
    totals = accumulate(recording.seconds for recording in reversed(later))
    count = min(sum(total <= MAX_SECONDS_BETWEEN for total in totals), MAX_RECORDINGS - 2)
    return [first, *later[len(later) - count :]]
