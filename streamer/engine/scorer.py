"""The interface of the two scorers: from a reading of calls and the templates of speakers to named features."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.channel.selector import Choice
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.voiceprint import Group, Recording

State = TypeVar("State")


class Comparison(NamedTuple):
    """Some calls, each against as many speakers. Every array broadcasts to (calls, speakers)."""

    features: dict[str, Floats]
    peers: Floats
    line: Ints


class Scorer(Protocol[State]):
    """A state belongs to one call against one group."""

    def template(self, recordings: Sequence[Recording], *, copies: bool) -> Floats:
        """What calls are scored against. `copies` allows for passing the speech through handsets."""
        ...

    def start(self, group: Group, cohort: Group | None) -> State: ...

    def fewest_peers(self, state: State) -> float:
        """Of any member of the group, in the cohort."""
        ...

    def transformed(self, choice: Choice) -> Bools:
        """Which calls go by their cluster's transform, and not by CMS."""
        ...

    def compare(
        self, reading: Reading, streams: Sequence[RunningStats], states: Sequence[tuple[int, State]], *, final: bool
    ) -> Iterator[tuple[list[int], Comparison]]:
        """Each state comes with the row of its call. Yields indices of states, with their comparison."""
        ...


AnyScorer = Scorer[Any]


def ranked(llrs: Floats, most: int | None) -> Ints:
    """For each row of ratios (calls, members), the columns of the `most` best, best first."""
    if most is None or llrs.shape[1] <= 8 * most:
        return (-llrs).argsort(axis=1)[:, :most]
    chosen, rows = np.argpartition(llrs, -most, axis=1)[:, -most:], np.arange(len(llrs))[:, None]
    order: Ints = chosen[rows, (-llrs[rows, chosen]).argsort(axis=1)]
    return order
