"""A limit on a file's length that also bounds the work of decoding it, since silence compresses to almost nothing."""

from streamer.errors import AudioError

_SAMPLES_A_SECOND = 2 * 48_000
_PACKETS_A_SECOND = 400  # Opus at its shortest frames.


class Limit:
    """Allows `max_seconds` of audio, and no more samples than that much of 48 kHz stereo. None allows anything."""

    def __init__(self, name: str, max_seconds: float | None) -> None:
        self._name, self._max_seconds = name, max_seconds
        self._seconds, self._packets = 0.0, 0

    def count_packet(self, seconds: float, rate: int, channels: int) -> None:
        if self._max_seconds is None:
            return
        self._seconds += seconds
        self._packets += 1
        share = min(1, _SAMPLES_A_SECOND / max(1, rate * channels))
        if round(self._seconds, 6) > share * self._max_seconds:
            message = f"{self._name} is longer than the limit of {share * self._max_seconds:g} s"
            if share < 1:
                message += f" for its {rate * channels:,} samples a second. Send one channel, at 48 kHz or less"
            raise AudioError(f"{message}.", code="too_long")
        if self._packets > _PACKETS_A_SECOND * (self._max_seconds + 1):
            raise AudioError(f"{self._name} is split into too many packets. Export it again.", code="too_long")
