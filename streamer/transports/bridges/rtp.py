"""RTP over UDP. Each sender and source is a stream, which ends when it falls silent."""

import asyncio
import logging
import math
import secrets
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from streamer.errors import AudioError
from streamer.transports.addresses import Address, listening_on
from streamer.transports.bridges.recent import Recent
from streamer.transports.bridges.switchboard import MAX_REMEMBERED, MAX_STREAMS, PAUSE_SECONDS, Stream, Switchboard
from streamer.transports.messages import Start
from streamer.transports.rtp import L16_MONO, PCMA, PCMU, Packet, parse_packet, sequence_distance

MAX_STREAMS_OF_A_SENDER = 16
# RFC 3550, appendix A.1: much else can pass for one packet, so a source counts once several have come in sequence.
_PACKETS_TO_OPEN, _SEQUENCE_SPREAD = 3, 16
_MAX_DROPOUT = 1000
# A new source that follows another this closely has taken over its call, as in a transfer: no one hung up.
_TAKEOVER_SECONDS = 1.0
_CHECK_SECONDS, _REPORT_SECONDS = 0.2, 10.0
_FEWEST_MEDIA_BYTES = 80
_NOT_RTP = "They are not an RTP stream. Send RTP with its headers, numbered in sequence under one SSRC."
_TOO_MANY = f"A bridge takes {MAX_STREAMS} streams, and {MAX_STREAMS_OF_A_SENDER} from one sender's port."

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Source:
    stream: Stream
    sequence: int
    taken_over_at: float = -math.inf

    def goes_on_with(self, packet: Packet) -> bool:
        """Numbering carries on across a hold. Where it does not, a new call has come under the old SSRC."""
        return 0 < sequence_distance(self.sequence, packet.sequence) <= _MAX_DROPOUT


class _Streams(asyncio.DatagramProtocol):
    def __init__(self, switchboard: Switchboard, start: Start) -> None:
        self._switchboard, self._start = switchboard, start
        self._senders: dict[str, dict[int, _Source]] = {}
        self._count = 0
        self._on_probation: Recent[tuple[str, int], dict[int, bytes]] = Recent(MAX_STREAMS)
        self._closed: Recent[tuple[str, int], _Source] = Recent(MAX_REMEMBERED)
        self._dropped: Counter[str] = Counter()
        self._last_dropped: dict[str, str] = {}
        self._reported_at = -math.inf

    def datagram_received(self, data: bytes, sender: tuple[Any, ...]) -> None:
        name = f"rtp-{sender[0]}-{sender[1]}"
        try:
            packet = parse_packet(data)
        except AudioError:
            if len(data) >= _FEWEST_MEDIA_BYTES and data[0] > 3:  # STUN and other keep-alives share media ports
                self._drop(name, _NOT_RTP)
            return
        if packet.is_rtcp:
            return
        if (source := self._senders.get(name, {}).get(packet.source)) is not None:
            if source.goes_on_with(packet) or time.monotonic() - source.stream.heard_at <= PAUSE_SECONDS:
                source.sequence = packet.sequence
                source.stream.audio(data)
                return
            self._close(name, packet.source, broken=False)
        if packet.is_audio and (first_packets := self._pass_probation(name, packet, data)):
            self._open(name, packet, first_packets)

    def close_silent(self, seconds: float, *, broken: bool = False) -> None:
        silent_since = time.monotonic() - seconds
        for name, sources in list(self._senders.items()):
            for ssrc, source in list(sources.items()):
                if source.stream.heard_at <= silent_since:
                    self._close(name, ssrc, broken=broken)

    def report_dropped(self) -> None:
        if self._dropped and (now := time.monotonic()) - self._reported_at >= _REPORT_SECONDS:
            for cause, count in self._dropped.items():
                details = {"packets": count, "last_stream": self._last_dropped[cause], "cause": cause}
                log.warning("packets dropped", extra=details)
            self._dropped.clear()
            self._reported_at = now

    def _pass_probation(self, name: str, packet: Packet, data: bytes) -> list[bytes]:
        """The source's first packets, once there are enough of them."""
        key = (name, packet.source)
        held = self._on_probation.pop(key, {})
        held = {at: one for at, one in held.items() if abs(sequence_distance(at, packet.sequence)) <= _SEQUENCE_SPREAD}
        held[packet.sequence] = data
        if len(held) >= _PACKETS_TO_OPEN:
            return list(held.values())
        self._on_probation[key] = held
        return []

    def _open(self, name: str, packet: Packet, first_packets: list[bytes]) -> None:
        if self._count >= MAX_STREAMS or len(self._senders.get(name, ())) >= MAX_STREAMS_OF_A_SENDER:
            self._drop(name, _TOO_MANY, len(first_packets))
            return
        closed = self._closed.pop((name, packet.source), None)
        stream = self._switchboard.open(
            name,
            f"{name}-{secrets.token_hex(4)}",
            self._start,
            bytes_per_second=self._bytes_per_second(packet),
            resumes=closed.stream if closed and closed.goes_on_with(parse_packet(first_packets[0])) else None,
        )
        sources = self._senders.setdefault(name, {})
        for other in sources.values():
            if other.taken_over_at < other.stream.heard_at:
                other.taken_over_at = stream.opened_at
        sources[packet.source] = _Source(stream, packet.sequence)
        self._count += 1
        for data in first_packets:
            stream.audio(data)

    def _close(self, name: str, ssrc: int, *, broken: bool) -> None:
        source = self._closed[name, ssrc] = self._senders[name].pop(ssrc)
        if not self._senders[name]:
            del self._senders[name]
        self._count -= 1
        taken_over = abs(source.taken_over_at - source.stream.heard_at) <= _TAKEOVER_SECONDS
        self._switchboard.close(source.stream, broken=broken or taken_over)

    def _bytes_per_second(self, packet: Packet) -> int:
        if packet.payload_type in (PCMU, PCMA):
            return 8000
        return 2 * (44100 if packet.payload_type == L16_MONO else self._start.sample_rate)

    def _drop(self, name: str, cause: str, packets: int = 1) -> None:
        self._dropped[cause] += packets
        self._last_dropped[cause] = name


async def listen_rtp(switchboard: Switchboard, address: Address, start: Start, idle_seconds: float) -> None:
    streams = _Streams(switchboard, start)
    with listening_on(address):
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: streams, local_addr=address)
    log.info("listening", extra={"address": str(address)})
    try:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            streams.close_silent(idle_seconds)
            streams.report_dropped()
    finally:
        transport.close()
        streams.close_silent(0, broken=True)
