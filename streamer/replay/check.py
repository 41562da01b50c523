"""One call's search for speech that was heard before: in other recordings, or earlier in the call itself."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.replay.fingerprint import NO_CODES, PATCH, STRIDE, Codes, codes_in, patch_codes
from streamer.replay.matching import MOST_EVIDENCE_PER_FRAME, Chain, Hits, extend_chains, find_hits, open_chains

SEARCH_EVERY = 3 * FRAMES_PER_SECOND
FINGERPRINT_SECONDS = 60
"""A call's fingerprint covers this much of its speech, from the start."""
_KEPT_FRAMES = 30 * FRAMES_PER_SECOND
"""How far back a loop is found, and how much is searched again when the recordings change."""
_SHORTEST_LOOP = 2 * PATCH

_SKIMMED_FRAMES, _SKIMMED_FROM_CODES = SEARCH_EVERY // 2, 1000

# The evidence that chance gives a few calls in a hundred. It grows with the number of codes that are searched.
_DOUBTFUL, _DOUBTFUL_FOR_EACH_DOUBLING, _USUAL_CODES = 0.6, 0.035, 128
_BRIEF_FRAMES = 5 * FRAMES_PER_SECOND
"""After this much speech an accept hardly rests on the last word, and doubt takes twice the evidence."""
_REPEATED = 3.3
# A line that hides lost packets repeats a little, and a loop soon brings more evidence.
_LOOPED = 4.0
# Under a second of speech cannot reach _REPEATED, so it has to match almost throughout.
_SHORT_SHARE, _LEAST_REPEATED = 0.8, 1.6

Source = int | str
"""How the owner of a recording knows it."""


class Repeat(NamedTuple):
    source: Source | None
    """The recording that holds this speech too, or None for the call itself."""
    start: int
    end: int


class ReplayCheck:
    """`add` is nearly free, and `search` does the work. Times are counts of speech frames."""

    def __init__(self) -> None:
        self.frames = 0
        self._repeated = 0  # a bit for each frame
        self._waiting: list[Floats] = []
        self._codes, self._coded = NO_CODES, 0
        self._fingerprint = b""
        self._known = NO_CODES
        self._sources: list[Source] = []
        self._source_ends: list[int] = []
        self._chains: list[Chain] = []
        self._loops: list[Chain] = []
        self._searched = self._searched_for_loops = 0

    @property
    def due(self) -> bool:
        return self.frames - self._coded >= SEARCH_EVERY

    @property
    def doubtful(self) -> bool:
        """Whether the speech, as of the last search, ends in what may be the start of a repeat. More will tell."""
        doublings = math.log2(max(1, len(self._known) / _USUAL_CODES))
        least = (_DOUBTFUL + _DOUBTFUL_FOR_EACH_DOUBLING * doublings) * (1 if self.frames <= _BRIEF_FRAMES else 2)
        return any(chain.evidence >= least for chain in self._chains + self._loops)

    @property
    def repeated_share(self) -> float:
        """Of the kept speech, in the repeats that were reported."""
        first = max(0, self.frames - _KEPT_FRAMES)
        return (self._repeated >> first).bit_count() / max(1, self.frames - first)

    def add(self, spectra: Floats) -> None:
        self._waiting.append(spectra)
        self.frames += len(spectra)

    def compare_with(self, fingerprints: Mapping[Source, bytes]) -> None:
        """Replace the recordings to look in. The next search goes through the kept speech again."""
        self._known, self._sources = codes_in(b"".join(fingerprints.values())), list(fingerprints)
        self._source_ends = list(accumulate(STRIDE * len(codes_in(kept)) for kept in fingerprints.values()))
        self._chains, self._searched = [], 0

    def search(self, *, final: bool = False, skim: bool = False) -> list[Repeat]:
        """The repeats that end in the speech since the last search, surest first. One that goes on comes again.

        To `skim` is to look for only the latest half of that speech in recordings that are long, which halves the cost.
        """
        self.encode()
        if skim and len(self._known) > _SKIMMED_FROM_CODES:
            self._searched = max(self._searched, self._coded - _SKIMMED_FRAMES)
        enough = _REPEATED
        if final:
            enough = min(enough, max(_LEAST_REPEATED, _SHORT_SHARE * MOST_EVIDENCE_PER_FRAME * self._coded))
        chains = self._chains + extend_chains(self._chains, self._hits_in_recordings())
        loops = self._loops + extend_chains(self._loops, self._hits_in_itself())
        self._searched = self._searched_for_loops = self._coded
        found: list[tuple[Chain, Source | None]] = [
            (each, self._source(each)) for each in chains if each.evidence >= enough
        ]
        found += [(each, None) for each in loops if each.evidence >= _LOOPED]
        repeats = _distinct(found)
        self._chains, self._loops = (_unreported(open_chains(each, self._coded), repeats) for each in (chains, loops))
        for _, start, end in repeats:
            self._repeated |= (1 << end) - (1 << start)
        return [repeat._replace(start=self._run_start(repeat.start)) for repeat in repeats]

    def encode(self) -> None:
        """Turn the waiting spectra into codes. A call with no one to compare with needs only this."""
        if self.frames - self._coded < PATCH:
            return
        spectra = np.concatenate(self._waiting)
        codes = patch_codes(spectra)
        if self._coded < FINGERPRINT_SECONDS * FRAMES_PER_SECOND:
            self._fingerprint += codes[-self._coded % STRIDE :: STRIDE].tobytes()
        self._codes = np.concatenate([self._codes, codes])[-_KEPT_FRAMES:]
        self._waiting, self._coded = [spectra[len(codes) :].copy()], self._coded + len(codes)

    def fingerprint(self) -> bytes:
        self.encode()
        return self._fingerprint

    def _run_start(self, frame: int) -> int:
        """Where the repeated speech began that runs on to this frame. A voice is judged better on all of it."""
        while 0 <= frame - (end := (self._repeated & (1 << frame) - 1).bit_length()) <= PATCH and end:
            frame = (~self._repeated & (1 << end) - 1).bit_length()
        return frame

    def _since(self, frame: int) -> tuple[Codes, int]:
        """The codes that are kept from that frame on, and the frame of the first."""
        frame = max(frame, self._coded - len(self._codes))
        return self._codes[len(self._codes) - (self._coded - frame) :], frame

    def _hits_in_recordings(self) -> Hits:
        return find_hits(*self._since(self._searched), self._known)

    def _hits_in_itself(self) -> Hits:
        past, first = self._since(0)
        skipped = -first % STRIDE
        hits = find_hits(*self._since(self._searched_for_loops), past[skipped::STRIDE], first + skipped)
        earlier = hits.frames - hits.origins >= _SHORTEST_LOOP
        return Hits(*(column[earlier] for column in hits))

    def _source(self, chain: Chain) -> Source:
        return self._sources[bisect_right(self._source_ends, chain.origin)]


def _distinct(found: list[tuple[Chain, Source | None]]) -> list[Repeat]:
    """Many chains cover one stretch of the call, and the surest speaks for it."""
    repeats: list[Repeat] = []
    for chain, source in sorted(found, key=lambda each: -each[0].evidence):
        if _unreported([chain], repeats):
            repeats.append(Repeat(source, chain.start, chain.frame + PATCH))
    return repeats


def _unreported(chains: list[Chain], repeats: list[Repeat]) -> list[Chain]:
    for repeat in repeats:
        chains = [chain for chain in chains if not repeat.start <= (chain.start + chain.frame) // 2 < repeat.end]
    return chains
