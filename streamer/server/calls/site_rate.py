"""A false-accept rate that the settings give one source of calls."""

import copy

from streamer import Engine


def engine_at(engine: Engine, false_accept_rate: float) -> Engine:
    """The same model at another rate. A call may ask only for a stricter one than its engine's; the site may loosen."""
    other = copy.copy(engine)
    other.false_accept_rate = false_accept_rate
    return other
