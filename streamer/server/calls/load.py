"""How close a worker is to falling behind."""

import math
import time

FULL_LOAD = 0.85
_MEMORY_SECONDS = 1.0
_SLOWEST_STEP_SECONDS = 0.25


class Load:
    """The share of a core that the event loop and the engine's thread used in the last second or so.

    A worker that is denied its core uses little of it, and shows slow steps instead, so those count as load too.
    """

    def __init__(self) -> None:
        self._cpu_share = self._step_seconds = 0.0
        self._cpu_seconds, self._noted_at = time.thread_time(), time.monotonic()

    @property
    def now(self) -> float:
        return max(self._cpu_share, self._step_seconds / _SLOWEST_STEP_SECONDS) * self._fading(self._step_seconds)

    def note_step(self, step_seconds: float, cpu_seconds: float) -> None:
        """`cpu_seconds` is the two threads' total so far."""
        now = time.monotonic()
        elapsed = max(now - self._noted_at, 1e-3)
        kept = math.exp(-elapsed / _MEMORY_SECONDS)
        self._cpu_share = kept * self._cpu_share + (1 - kept) * (cpu_seconds - self._cpu_seconds) / elapsed
        # One stall, such as a pause of the whole machine, is not yet an overload.
        weight = min(1 - kept, 0.25)
        earlier = self._step_seconds * self._fading(step_seconds)
        self._step_seconds = earlier + weight * (min(step_seconds, 2 * _SLOWEST_STEP_SECONDS) - earlier)
        self._cpu_seconds, self._noted_at = cpu_seconds, now

    def _fading(self, step_seconds: float) -> float:
        """What is left of the past after the rest since the last step. A step that is running is no rest."""
        resting = time.monotonic() - self._noted_at - step_seconds - _SLOWEST_STEP_SECONDS
        return math.exp(-max(0.0, resting) / _MEMORY_SECONDS)
