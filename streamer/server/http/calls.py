"""Reading live and recent calls, whatever their transport and worker, and acting on one."""

from streamer.server.calls.answers import ClaimCall, EnrollCall
from streamer.server.calls.directory import Directory
from streamer.server.calls.states import CallPage, CallQuery, CallState, TraceQuery
from streamer.server.http.access import Role
from streamer.server.http.routes import Routes
from streamer.server.http.site import Site
from streamer.transports.messages import Claim, Enroll

routes = Routes("Calls")


@routes("GET", "/calls")
async def list_calls(site: Site, query: CallQuery) -> CallPage:
    """List the live and recent calls of every worker in the share: live ones first, then newest first."""
    return await Directory(site.hub).page(query)


@routes("GET", "/calls/{id}", Role.GATEWAY)
async def show_call(site: Site, id: str, query: TraceQuery) -> CallState:
    """Read the latest state of a live or recent call.

    While `live` is true, an accept can still be withdrawn, so read it again just before acting on it.
    """
    return await Directory(site.hub).state(id, trace=query.trace)


@routes("POST", "/calls/{id}/claim", Role.GATEWAY)
async def claim_call(site: Site, id: str, body: Claim) -> CallState:
    """Say who the caller on a live call claims to be.

    The speech so far counts, and the answer is the state with it scored. A call keeps its first claim, unless
    that name has no voice. An unknown name or a second claim is refused and leaves the call as it was; a locked name
    ends it.
    """
    return await Directory(site.hub).act(ClaimCall(id, body))


@routes("POST", "/calls/{id}/enroll")
async def enroll_call(site: Site, id: str, body: Enroll) -> CallState:
    """Enroll the caller of a live or just-ended call, add the call to its speaker, or list it as a fraudster's.

    The speech so far counts. In the answer, `enrollment` is null while the request waits for more speech or for the
    end of the call. A refusal leaves the call as it was.
    """
    return await Directory(site.hub).act(EnrollCall(id, body))
