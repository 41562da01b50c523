"""The model in use. Changing it downloads and reads files, so that is left to the command line."""

import msgspec

from streamer.server.http.routes import Routes
from streamer.server.http.site import Site
from streamer.store.model_choice import RECOMMENDED, ModelChoice

routes = Routes("Operations")


class ModelState(msgspec.Struct, frozen=True):
    name: str
    model: str
    store_model: str | None
    upgrade: str | None


@routes("GET", "/model")
async def read_model(site: Site) -> ModelState:
    """See which model this worker uses, and how to get a better one."""
    watch = site.hub.model_watch
    await watch.catch_up()
    # The command would set a site's own bundle aside, so it is offered only in place of the shipped model.
    can_upgrade = (watch.instead or watch.own) == ModelChoice()
    return ModelState(
        watch.own.name,
        site.hub.roster.engine.fingerprint,
        watch.instead.name if watch.instead else None,
        ModelChoice(RECOMMENDED).command if can_upgrade else None,
    )
