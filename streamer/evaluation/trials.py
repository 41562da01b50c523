"""Who enrolls, who calls, and which calls are tried against which enrollments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamer.arrays import Bools, Ints, Samples

MOST_TRIALS = 5_000_000


@dataclass(frozen=True, eq=False)
class Clip:
    """A recording and its labels, empty where unknown. `read` gives its samples and their rate."""

    name: str
    read: Callable[[], tuple[Samples, int]]
    speaker: str
    sex: str = ""
    handset: str = ""
    session: str = ""
    condition: str = ""


@dataclass(frozen=True, eq=False)
class TrialList:
    """Trial i tries `calls[call_index[i]]` against `enrollments[enrollment_index[i]]`. They are ordered by call.

    An enrollment is one or more clips, and has the labels of its first.
    """

    enrollments: Sequence[Sequence[Clip]]
    calls: Sequence[Clip]
    enrollment_index: Ints
    call_index: Ints
    genuine: Bools

    def of_call(self, index: int) -> slice:
        return slice(*np.searchsorted(self.call_index, [index, index + 1]))

    def call_labels(self, column: str) -> NDArray[np.str_]:
        """(calls,)"""
        return np.array([getattr(clip, column) for clip in self.calls])

    def enrollment_labels(self, column: str) -> NDArray[np.str_]:
        """(enrollments,)"""
        return np.array([getattr(clips[0], column) for clips in self.enrollments])

    def between(self, calls: Bools, enrollments: Bools) -> Ints:
        """The trials of these calls against these enrollments."""
        return np.flatnonzero(calls[self.call_index] & enrollments[self.enrollment_index])

    @cached_property
    def speakers(self) -> NDArray[np.str_]:
        return np.union1d(self.call_labels("speaker"), self.enrollment_labels("speaker"))

    @cached_property
    def callers(self) -> Ints:
        """For each trial, who speaks, as an index into `speakers`."""
        return np.searchsorted(self.speakers, self.call_labels("speaker"))[self.call_index]

    @cached_property
    def claimed(self) -> Ints:
        """For each trial, who is enrolled, as an index into `speakers`."""
        return np.searchsorted(self.speakers, self.enrollment_labels("speaker"))[self.enrollment_index]


def all_against_all(enrollments: Sequence[Sequence[Clip]], calls: Sequence[Clip]) -> TrialList:
    call_index, enrollment_index = np.indices((len(calls), len(enrollments))).reshape(2, -1)
    genuine = np.array([clip.speaker for clip in calls])[:, None] == np.array([each[0].speaker for each in enrollments])
    return TrialList(enrollments, calls, enrollment_index, call_index, genuine.ravel())
