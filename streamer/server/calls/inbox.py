"""What waits for the engine's thread in one call: the only state that it shares with the event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from streamer.transports.messages import EndedBy

PACKET_OVERHEAD = 48  # bytes that Python spends on a waiting packet, so that a flood of tiny ones counts too


class Job(NamedTuple):
    """Work for the engine's thread, to be done once the audio that came before it has been heard."""

    work: Callable[[], Any]
    done: asyncio.Future[Any]


class Inbox:
    """The event loop puts, pauses and interrupts. The engine's thread pops, and marks what it has heard."""

    def __init__(self) -> None:
        self._waiting: deque[bytes | Job] = deque()
        self._popped = self._heard = 0
        self.received = 0
        self.pauses = 0
        self.interrupted_by: EndedBy | None = None

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def backlog(self) -> int:
        return self.received - self._heard

    def put_packet(self, packet: bytes) -> int:
        """Gives the bytes that it adds to the backlog."""
        self._waiting.append(packet)
        self.received += (size := len(packet) + PACKET_OVERHEAD)
        return size

    def put_job(self, job: Job) -> None:
        self._waiting.append(job)

    def pause(self) -> None:
        """Nothing is heard until each pause has had its `resume`."""
        self.pauses += 1

    def resume(self) -> None:
        self.pauses -= 1

    def interrupt(self, by: EndedBy) -> None:
        """The audio that waits is passed over. Jobs are still done."""
        self.interrupted_by = self.interrupted_by or by

    def clear(self) -> None:
        self._waiting.clear()

    def pop_packets(self, size: int) -> list[bytes]:
        """About that many bytes, up to the next job."""
        packets, waiting, limit = [], self._waiting, self._popped + size
        while waiting and self._popped < limit and isinstance(packet := waiting[0], bytes):
            waiting.popleft()
            if packet:  # an empty one only keeps the call open
                packets.append(packet)
            self._popped += len(packet) + PACKET_OVERHEAD
        return packets

    def mark_heard(self) -> None:
        self._heard = self._popped

    def pop_job(self) -> Job | None:
        if self._waiting and not self.pauses and isinstance(job := self._waiting[0], Job):
            self._waiting.popleft()
            return job
        return None
