"""An enrollment from its first check to the disk, the same for every interface."""

from collections.abc import Sequence
from functools import cached_property

import msgspec

from streamer import Enrolled, Enrollment, Group, Recording
from streamer.arrays import Pcm
from streamer.errors import StreamerError
from streamer.store.errors import opted_out
from streamer.store.groups import check_letter_case
from streamer.store.recordings import with_room_for_one
from streamer.store.roster import Roster, for_the_engine
from streamer.store.speakers import Draft, Mode, Speaker, already_enrolled

# Beyond these, comparing a new voice with everyone would hold an enrollment up for many seconds.
MAX_COMPARED = 10_000
MAX_STALE = 50


class PendingEnrollment:
    """Refuses at once what could not be saved. Feed `enrollment`, then `commit`; until then nothing is stored."""

    def __init__(
        self,
        roster: Roster,
        name: str,
        *,
        mode: Mode = "new",
        groups: Sequence[str] = (),
        watchlists: Sequence[str] = (),
        consent: str | None = None,
        call_id: str | None = None,
    ) -> None:
        self._roster, self.mode = roster, mode
        self._draft = Draft(name, b"", consent=consent, groups=groups, watchlists=watchlists, call_id=call_id).checked()
        self.name = self._draft.name
        if self.name in roster.store.opt_outs:
            raise opted_out(self.name)
        if mode == "new" and self.name in roster.store.speakers:
            raise already_enrolled(self.name)
        for group in (*self._draft.groups, *self._draft.watchlists):
            with roster.store.database.transaction() as transaction:
                check_letter_case(transaction, group)
        self._extends: int | None = None
        self.earlier: list[Recording] | None = None
        if mode == "add":
            stored, self._extends = roster.recordings(self.name)
            self.earlier = for_the_engine(with_room_for_one(stored))

    @cached_property
    def enrollment(self) -> Enrollment:
        return self._roster.engine.enrollment(earlier=self.earlier)

    def commit(self, *, actor: str) -> Speaker:
        """Raises EnrollmentError if the speech is not fit. Returns once the speaker is safely stored."""
        return self.save(self.enrollment.finish(), actor=actor)

    def save(self, enrolled: Enrolled, *, actor: str) -> Speaker:
        """In place of `commit`, for an enrollment that was begun elsewhere with `earlier`, such as a call's."""
        speech, wideband = enrolled.recording.speech, enrolled.recording.wideband
        draft = msgspec.structs.replace(
            self._draft,
            speech=speech.astype("<i2").tobytes(),
            wideband=None if wideband is None else wideband.astype("<i2").tobytes(),
            snr_db=round(float(enrolled.snr_db), 1),
        )
        voiceprints = {self._roster.engine.fingerprint: enrolled.voiceprint.to_bytes()}
        return self._roster.store.speakers.save(
            draft, mode=self.mode, voiceprints=voiceprints, extends=self._extends, actor=actor
        )


class Lookalikes:
    """Finds whom else a stored voice would be accepted as, watch lists included. One serves many new speakers."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._everyone: Group | None = None
        with roster.store.database.transaction() as transaction:
            names = [name for (name,) in transaction.rows("SELECT name FROM speakers LIMIT ?", MAX_COMPARED + 1)]
        self.skipped: str | None = None
        if len(names) > MAX_COMPARED:
            self.skipped = f"the store has more than {MAX_COMPARED:,} speakers"
        elif len(roster.stale()) > MAX_STALE:
            self.skipped = "this model has not met most speakers yet (run `streamer speakers rebuild`)"
        elif len(voiceprints := roster.voiceprints(names)) > 1:
            self._everyone = roster.engine.group(voiceprints)

    def of(self, name: str) -> list[str]:
        """Empty, too, when `skipped` gives a reason why no one was compared."""
        if self._everyone is None:
            return []
        speech: Pcm = self._roster.speech(name)[0]
        # With no cohort: the new voice would be in it, and would hide the very speakers whom it sounds like.
        return [other for other in self._roster.engine.lookalikes(speech, self._everyone) if other != name]


def lookalikes(roster: Roster, name: str) -> list[str] | None:
    """Of one speaker who has just been stored. None if no one was compared: an error would say that nothing was."""
    try:
        others = Lookalikes(roster)
        return None if others.skipped else others.of(name)
    except StreamerError:
        return None
