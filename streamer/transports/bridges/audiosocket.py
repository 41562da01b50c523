"""Asterisk's AudioSocket. Each connection is a stream, named by its UUID."""

import asyncio
import logging
import time
import uuid
from typing import cast

import msgspec

from streamer.errors import AudioError, StreamerError
from streamer.transports import audiosocket
from streamer.transports.addresses import Address, listening_on
from streamer.transports.audiosocket import Frame
from streamer.transports.bridges.switchboard import MAX_STREAMS, Stream, Switchboard
from streamer.transports.messages import Start

_PACKET_SECONDS = 0.1  # five of Asterisk's frames in one message cost the broker and the worker a fifth
_CHECK_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 1.0  # Asterisk hangs up after 2 s in which nothing flows either way
_UUID_SECONDS, _HOLD_SECONDS = 10, 3600
_ENCODED_PACKETS = 3
# Frames of a wideband size are timed for this long. Asterisk's come 20 ms apart; at 8 kHz that size takes 40 or more.
_TIMING_SECONDS, _FEWEST_TIMED, _MOST_TIMED, _WIDEBAND_GAPS = 0.8, 10, 100, (0.014, 0.028)
_ADVICE = "Have Asterisk send slin: use AudioSocket(), or c(slin) with Dial(), or format=slin with ARI."

log = logging.getLogger(__name__)


class _Audio:
    """A connection's audio frames as one call. Asterisk labels any format as 8 kHz samples, so that is checked."""

    def __init__(self, switchboard: Switchboard, start: Start, name: str) -> None:
        self._switchboard, self._start, self._name = switchboard, start, name
        self._stream: Stream | None = None
        self._first: Frame | None = None
        self._arrivals: list[float] = []
        self._waiting = bytearray()
        self._encoded_packets = 0

    def add(self, frame: Frame, now: float) -> None:
        first = self._first = self._first or frame
        if frame.kind != first.kind:
            rates = audiosocket.SAMPLE_RATES
            raise AudioError(f"The sample rate changed from {rates[first.kind]} to {rates[frame.kind]} Hz.")
        self._waiting += frame.payload
        if self._stream is None:
            self._arrivals.append(now)
            self.open_when_due(now)
        elif len(self._waiting) >= 2 * self._start.sample_rate * _PACKET_SECONDS:
            self._send(self._stream)

    def open_when_due(self, now: float) -> None:
        if self._stream is None and self._first is not None:
            timed = now - self._arrivals[0] >= _TIMING_SECONDS or len(self._arrivals) >= _MOST_TIMED
            if timed or self._suspected_rate(self._first) is None:
                self._open(self._first)

    def flush(self) -> None:
        if self._first is not None:
            self._send(self._stream or self._open(self._first))

    def close(self, *, broken: bool) -> None:
        if self._stream is not None:
            self._switchboard.close(self._stream, broken=broken)

    def _open(self, first: Frame) -> Stream:
        rate, switchboard, name = self._sample_rate(first), self._switchboard, self._name
        self._start = msgspec.structs.replace(self._start, sample_rate=rate)
        resumes = switchboard.last_closed.get(name)
        self._stream = switchboard.open(name, name, self._start, bytes_per_second=2 * rate, resumes=resumes)
        return self._stream

    def _sample_rate(self, first: Frame) -> int:
        labelled = audiosocket.SAMPLE_RATES[first.kind]
        if (suspected := self._suspected_rate(first)) is None:
            return labelled
        # The first read holds whatever queued up before it, so it says nothing about the pace.
        later = [at for at in self._arrivals if at > self._arrivals[0]]
        gap = (later[-1] - self._arrivals[0]) / len(later) if len(later) >= _FEWEST_TIMED else 0.0
        if gap > _WIDEBAND_GAPS[1]:
            return labelled
        rate = suspected if gap >= _WIDEBAND_GAPS[0] else labelled
        cause = f"Frames labelled 8000 Hz have the size of 20 ms at {suspected} Hz. They are heard at {rate} Hz."
        log.warning("sample rate in doubt", extra={"stream": self._name, "cause": f"{cause} {_ADVICE}"})
        return rate

    @staticmethod
    def _suspected_rate(frame: Frame) -> int | None:
        return audiosocket.WIDEBAND_RATES.get(len(frame.payload)) if frame.kind == audiosocket.AUDIO else None

    def _send(self, stream: Stream) -> None:
        packet, self._waiting = bytes(self._waiting), bytearray()
        # A long packet counts for as many as it lasts, so that it is refused before a worker can judge it.
        lasts = len(packet) // round(2 * self._start.sample_rate * _PACKET_SECONDS)
        self._encoded_packets = self._encoded_packets + lasts if audiosocket.is_encoded(packet) else 0
        if self._encoded_packets >= _ENCODED_PACKETS:
            raise AudioError(f"The frames hold G.711 or another codec, not 16-bit samples. {_ADVICE}")
        stream.audio(packet)


class _Connection(asyncio.Protocol):
    """Closing it can hang up on the caller, so the line is held open whatever becomes of the call."""

    _transport: asyncio.Transport

    def __init__(self, switchboard: Switchboard, start: Start, connections: set["_Connection"]) -> None:
        self._switchboard, self._start, self._connections = switchboard, start, connections
        self._name, self._rest = "", b""
        self._audio: _Audio | None = None  # from the UUID until the call's end
        self._heard_at = self._written_at = time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if len(self._connections) >= MAX_STREAMS:
            self.close(f"There are {MAX_STREAMS} streams already.")
        else:
            self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        frames, self._rest = audiosocket.split_frames(self._rest + data)
        for frame in frames:
            if self._transport.is_closing():
                return
            try:
                self._take(frame)
            except StreamerError as error:
                self._end_call(str(error))

    def eof_received(self) -> None:
        # Asterisk sends no hang-up frame of its own accord: it closes the connection between two frames.
        self.close("The connection ended inside a frame." if self._rest else None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        if self._audio is not None:
            self._end_call(f"The connection was lost: {exc}")

    def tend(self, now: float) -> None:
        if now - self._heard_at > (patience := _HOLD_SECONDS if self._name else _UUID_SECONDS):
            self.close(f"Nothing came for {patience} s.")
        elif self._name and now - max(self._heard_at, self._written_at) >= _KEEP_ALIVE_SECONDS:
            self._transport.write(audiosocket.SILENT_FRAME)
            self._written_at = now
        if self._audio is not None:
            try:
                self._audio.open_when_due(now)
            except StreamerError as error:
                self._end_call(str(error))

    def close(self, fault: str | None) -> None:
        self._end_call(fault)
        self._connections.discard(self)
        self._transport.abort()

    def _take(self, frame: Frame) -> None:
        if not self._name:
            if frame.kind != audiosocket.UUID or len(frame.payload) != 16:
                self.close("It is not AudioSocket, which begins with a UUID.")
            else:
                self._name = str(uuid.UUID(bytes=frame.payload))
                self._audio = _Audio(self._switchboard, self._start, self._name)
        elif frame.kind == audiosocket.HANG_UP:
            self.close(None)
        elif frame.kind == audiosocket.ERROR:
            self.close(f"Asterisk reports the error {frame.payload[:4].hex() or 'without a code'}.")
        elif self._audio is not None and frame.kind not in (audiosocket.DTMF, audiosocket.SILENCE):
            if frame.kind not in audiosocket.SAMPLE_RATES:
                raise AudioError(f"A frame of type {frame.kind:#04x} cannot be heard. {_ADVICE}")
            self._audio.add(frame, self._heard_at)

    def _end_call(self, fault: str | None) -> None:
        """Without a fault, the caller has hung up."""
        audio, self._audio = self._audio, None
        if audio is not None:
            try:
                audio.flush()
            except StreamerError as error:
                fault = fault or str(error)
            audio.close(broken=fault is not None)
        if fault is not None:
            log.warning("stream closed", extra={"stream": self._name, "cause": fault})


async def listen_audiosocket(switchboard: Switchboard, address: Address, start: Start) -> None:
    connections: set[_Connection] = set()
    with listening_on(address):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Connection(switchboard, start, connections), *address)
    log.info("listening", extra={"address": str(address)})
    try:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for connection in list(connections):
                connection.tend(time.monotonic())
    finally:
        server.close()
        for connection in list(connections):
            connection.close("The bridge was stopped.")
