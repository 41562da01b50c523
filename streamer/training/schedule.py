"""Which networks to train, from what, and for how long."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Schedule:
    """A network with no steps is taken as it is from the bundle `start`, by default the shipped one.

    The convolutional network goes on from that bundle's, and the encoder from `resemblyzer`, that project's weights.
    """

    network_steps: int = 0
    encoder_steps: int = 0
    start: Path | None = None
    resemblyzer: Path | None = None
