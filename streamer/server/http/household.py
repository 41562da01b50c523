"""Enrolling a household through its own voice satellites."""

from typing import Annotated

from msgspec import Meta

from streamer.server.household.enrollment import SatelliteEnrollment
from streamer.server.household.household import HouseholdState
from streamer.server.household.unnamed import MAX_KEPT
from streamer.server.http.routes import Routes
from streamer.server.http.site import Site
from streamer.store import Speaker
from streamer.store.speakers import Mode
from streamer.transports.messages import Request, Text

routes = Routes("Household")


class SatelliteEnrollmentStart(Request, frozen=True):
    name: Text
    mode: Mode = "new"
    consent: str | None = None


class Assignment(Request, frozen=True):
    name: Text
    call_ids: Annotated[tuple[Text, ...], Meta(min_length=1, max_length=MAX_KEPT)]


@routes("GET", "/household")
async def show_household(site: Site) -> HouseholdState:
    """Follow an enrollment through the satellites, and list the commands that named no one.

    An enrollment that has ended is shown for another minute.
    """
    return site.hub.household.state()


@routes("POST", "/household/enrollment", status=202)
async def start_satellite_enrollment(site: Site, body: SatelliteEnrollmentStart) -> SatelliteEnrollment:
    """Enroll a member from the next few commands.

    Commands from every satellite count, except those that name another member. The speaker is stored as soon as
    there is enough speech.
    """
    return await site.hub.household.enroll(body.name, mode=body.mode, consent=body.consent, actor=site.actor)


@routes("DELETE", "/household/enrollment", status=204)
async def cancel_satellite_enrollment(site: Site) -> None:
    """Stop an enrollment that is still listening, and store nothing."""
    if (enrollment := site.hub.household.enrollment) is not None:
        enrollment.cancel()


@routes("POST", "/household/assignments")
async def assign_commands(site: Site, body: Assignment) -> Speaker:
    """Add commands that named no one to a member's voice.

    As with any addition, a very different voice is refused.
    """
    return await site.hub.household.assign(body.name, body.call_ids, actor=site.actor)


@routes("DELETE", "/household/unnamed/{id}", status=204)
async def forget_command(site: Site, id: str) -> None:
    """Forget a command that named no one, before its time is up."""
    site.hub.household.unnamed.forget([id])
