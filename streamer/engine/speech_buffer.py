"""Speech that is kept to enroll from, within a bound."""

import numpy as np

from streamer.arrays import Floats, Pcm
from streamer.audio.bandwidth import is_wideband
from streamer.audio.features import FRAMES_PER_SECOND, HOP
from streamer.audio.inlet import as_pcm, as_samples
from streamer.engine.voiceprint import Recording


class SpeechBuffer:
    """The first and the latest `seconds`, however much it is given. It is wideband only if every part is."""

    def __init__(self, seconds: int) -> None:
        self._kept = seconds * FRAMES_PER_SECOND
        self._pieces: list[Pcm] = []
        self._frames = 0

    def add(self, samples: Floats, wideband: Floats | None) -> None:
        """Frames (frames, HOP), and the same at 16 kHz."""
        rows = as_pcm(samples if wideband is None else np.concatenate([samples, wideband], axis=1))
        self._pieces.append(rows)
        self._frames += len(rows)
        if self._frames > 2.2 * self._kept:
            self._pieces, self._frames = [self._ends()], 2 * self._kept

    def add_recording(self, recording: Recording) -> None:
        frames = len(recording.speech) // HOP
        narrow, wide = as_samples(recording.speech), recording.wideband
        wide_frames = None if wide is None else as_samples(wide)[: 2 * frames * HOP].reshape(frames, 2 * HOP)
        self.add(narrow[: frames * HOP].reshape(frames, HOP), wide_frames)

    def recording(self) -> Recording:
        rows = self._ends()
        wide = rows[:, HOP:].ravel()
        return Recording(rows[:, :HOP].ravel(), wide if len(wide) and is_wideband(as_samples(wide)) else None)

    def _ends(self) -> Pcm:
        width = min((piece.shape[1] for piece in self._pieces), default=HOP)
        rows = np.concatenate([np.zeros((0, width), np.int16), *(piece[:, :width] for piece in self._pieces)])
        return rows if len(rows) <= 2 * self._kept else np.concatenate([rows[: self._kept], rows[-self._kept :]])
