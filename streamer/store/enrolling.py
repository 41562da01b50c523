"""An enrollment from its first check to the disk, the same for every interface."""

from collections.abc import Sequence

import numpy as np

from streamer import Group
from streamer.arrays import Pcm
from streamer.store.errors import opted_out
from streamer.store.groups import check_letter_case
from streamer.store.recordings import with_room_for_one
from streamer.store.roster import Roster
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
    ) -> None:
        self._roster, self._mode = roster, mode
        self._draft = Draft(name, b"", consent=consent, groups=groups, watchlists=watchlists).checked()
        self.name = self._draft.name
        if self.name in roster.store.opt_outs:
            raise opted_out(self.name)
        if mode == "new" and self.name in roster.store.speakers:
            raise already_enrolled(self.name)
        for group in (*self._draft.groups, *self._draft.watchlists):
            with roster.store.database.transaction() as transaction:
                check_letter_case(transaction, group)
        self._extends: int | None = None
        earlier = None
        if mode == "add":
            stored, self._extends = roster.recordings(self.name)
            earlier = np.frombuffer(b"".join(one.speech for one in with_room_for_one(stored)), "<i2")
        self.enrollment = roster.engine.enrollment(earlier=earlier)

    def commit(self, *, actor: str) -> Speaker:
        """Raises EnrollmentError if the speech is not fit. Returns once the speaker is safely stored."""
        enrolled, draft = self.enrollment.finish(), self._draft
        speech = enrolled.recording.speech.astype("<i2").tobytes()
        return self._roster.store.speakers.save(
            Draft(self.name, speech, round(float(enrolled.snr_db), 1), draft.consent, draft.groups, draft.watchlists),
            mode=self._mode,
            voiceprints={self._roster.engine.fingerprint: enrolled.voiceprint.to_bytes()},
            extends=self._extends,
            actor=actor,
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
        return [other for other in self._roster.engine.lookalikes(speech, self._everyone) if other != name]
