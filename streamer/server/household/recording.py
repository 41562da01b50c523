"""A command's audio, held in memory so that someone can be enrolled from it."""

from streamer import Enrollment
from streamer.transports.wav import parse_wav

MAX_BYTES = 4 << 20  # two minutes at 16 kHz
_MAX_TEXT = 200


class Recording:
    """Mono WAV packets, and what the recognizer made of them. The event loop fills it before any thread reads it."""

    def __init__(self) -> None:
        self._packets: list[bytes] = []
        self._size = 0
        self.text: str | None = None

    def add(self, packet: bytes) -> None:
        self._size += len(packet)
        if self._size <= MAX_BYTES:
            self._packets.append(packet)

    def note_text(self, text: str) -> None:
        self.text = text.strip()[:_MAX_TEXT].encode(errors="replace").decode()

    def feed_to(self, enrollment: Enrollment) -> None:
        for samples, sample_rate in map(parse_wav, self._packets):
            enrollment.feed(samples, sample_rate=sample_rate)
