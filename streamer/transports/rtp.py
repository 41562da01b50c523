"""RTP (RFC 3550): the packet's layout, and putting a stream back in order."""

import struct
from typing import NamedTuple

from streamer.errors import AudioError

PCMU, PCMA, L16_STEREO, L16_MONO, FIRST_DYNAMIC = 0, 8, 10, 11, 96
_COMFORT_NOISE = (13, 19)  # 19 is from a draft, and still in use
_RTCP_TYPES = range(64, 96)  # RFC 5761: how RTCP on the same port reads once the marker bit is taken off
_HEADER = struct.Struct("!BBHII")
# Comfort noise is a level and a dozen coefficients or so; 20 ms of a codec at 8 kbit/s is 20 bytes.
_FEWEST_AUDIO_BYTES = 20
# RFC 4733: a packet holds one or more events of four bytes, each beginning with its code. The keys are 0 to 16.
_EVENT_BYTES, _MOST_EVENTS, _LAST_KEY = 4, 16, 16

# A missing packet is given up for lost when this many later ones have come: 100 ms of the usual 20 ms packets.
REORDER_WINDOW = 5
# RFC 3550, appendix A.1: a packet further behind than this means that the sender has started again.
_MAX_MISORDER = 100


class Packet(NamedTuple):
    payload_type: int
    sequence: int
    source: int
    payload: bytes

    @property
    def is_rtcp(self) -> bool:
        return self.payload_type in _RTCP_TYPES

    @property
    def is_audio(self) -> bool:
        """False for keep-alives, comfort noise and key presses, which on a dynamic type only their shape gives away."""
        if self.payload_type < FIRST_DYNAMIC:
            return bool(self.payload) and self.payload_type not in _COMFORT_NOISE and not self.is_rtcp
        if len(self.payload) < _FEWEST_AUDIO_BYTES:
            return False
        events, rest = divmod(len(self.payload), _EVENT_BYTES)
        return bool(rest) or events > _MOST_EVENTS or max(self.payload[::_EVENT_BYTES]) > _LAST_KEY


def sequence_distance(earlier: int, later: int) -> int:
    """How many packets `later` is ahead, or behind if negative, across the wrap at 65,536."""
    return (later - earlier + 0x8000) % 0x10000 - 0x8000


def parse_packet(data: bytes) -> Packet:
    if len(data) >= 2 and data[0] >> 6 == 2 and data[1] & 0x7F in _RTCP_TYPES:
        return Packet(data[1] & 0x7F, 0, 0, b"")
    if len(data) < _HEADER.size or data[0] >> 6 != 2:
        raise AudioError(
            "A packet is not RTP. With the encoding rtp, each message is one whole packet with its header."
        )
    flags, kind, sequence, _, source = _HEADER.unpack_from(data)
    start, end = _HEADER.size + 4 * (flags & 15), len(data)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    if flags & 0x20:
        end -= data[-1]
    if start > end:
        raise AudioError("An RTP packet is shorter than its header says.")
    return Packet(kind & 0x7F, sequence, source, data[start:end])


class Reorderer:
    """Gives each packet once, in the sender's order. A lost packet is a gap, and a very late one is dropped.

    It follows one source at a time, so two streams sent to one port are not mixed. A new source, or new numbering,
    takes over once the old one has fallen silent.
    """

    def __init__(self) -> None:
        self._source: int | None = None
        self._next = 0  # counts on past 65,535, so that waiting packets sort across the wrap
        self._waiting: dict[int, Packet] = {}
        self._strays: list[Packet] = []

    def push(self, packet: Packet) -> list[Packet]:
        if self._source is None:
            # The first to arrive need not be the first sent, so the stream opens as if behind a gap.
            self._source, self._next = packet.source, packet.sequence - REORDER_WINDOW
        ahead = sequence_distance(self._next, packet.sequence)
        if packet.source != self._source or ahead < -_MAX_MISORDER:
            self._strays.append(packet)
            return self._follow_strays() if len(self._strays) > REORDER_WINDOW else []
        self._strays.clear()
        if ahead >= 0:
            self._waiting.setdefault(self._next + ahead, packet)
        if len(self._waiting) > REORDER_WINDOW:
            self._next = min(self._waiting)
        ready = []
        while self._next in self._waiting:
            ready.append(self._waiting.pop(self._next))
            self._next += 1
        return ready

    def flush(self) -> list[Packet]:
        """The packets that still wait behind a gap."""
        waiting, self._waiting = self._waiting, {}
        return [waiting[position] for position in sorted(waiting)]

    def _follow_strays(self) -> list[Packet]:
        strays, self._strays, self._source = self._strays, [], None
        return self.flush() + [ready for packet in strays for ready in self.push(packet)]
