"""The figures that turn one system's scores into verdicts."""

import math
from numbers import Real

import msgspec

from streamer.errors import StreamerError


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`weights` give the reported ratio. Accepts go by a warier one, fitted to the hardest impostors.

    The accept boundary is set on the highest wary ratio that an impostor reaches in a whole call.
    At most one impostor in a hundred reaches `accept_at_one_percent`, and each further `tail_scale` is e times rarer.
    """

    system: str
    weights: list[list[float]]
    accept_weights: list[list[float]]
    accept_at_one_percent: float
    tail_scale: float
    lowest_rate: float
    reject_below: float
    change_below: float
    probe: list[float] | None = None

    def accept_boundary(self, rate: float, speakers: int = 1) -> float:
        """For the best of that many speakers, so that the rate holds for them together."""
        rarity = math.log(0.01 * speakers / rate)
        # A true ratio's tail has a scale of one. Of that and the fitted scale, the stricter counts, either way from 1%.
        return max(0.0, self.accept_at_one_percent + max(rarity, self.tail_scale * rarity))


def checked_rate(rate: object, lowest: float, highest: float, why: str) -> float:
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise StreamerError(f"The false-accept rate is a share such as 0.01, not {rate!r}.", code="bad_rate")
    if float(rate) < lowest:
        raise StreamerError(
            f"A false-accept rate of {rate} is below {lowest:g}, the lowest that this model's calibration supports. "
            "Run `streamer calibrate` on more speakers to go lower.",
            code="bad_rate",
        )
    if float(rate) > highest:
        raise StreamerError(f"A false-accept rate of {rate} is above {highest:g}, {why}.", code="bad_rate")
    return float(rate)
