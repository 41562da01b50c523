"""The engine's settings, checked, and the name under which a bundle keeps their calibration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from streamer.errors import StreamerError

PaperFilling = Literal["baseline", "cohort", "pdg", "srs"]
HoleFilling = Literal["auto"] | PaperFilling | None
PaperCompensation = Literal["none", "cms", "transform", "transform+rejection"]
Compensation = Literal["auto"] | PaperCompensation
Embedder = str | Path | None

PAPER_FILLINGS: tuple[PaperFilling, ...] = get_args(PaperFilling)
PAPER_COMPENSATIONS: tuple[PaperCompensation, ...] = get_args(PaperCompensation)


@dataclass(frozen=True)
class System:
    embedder: Embedder = "builtin"
    hole_filling: HoleFilling = "auto"
    compensation: Compensation = "auto"

    def __post_init__(self) -> None:
        for setting, value, allowed in (
            ("hole_filling", self.hole_filling, ("auto", None, *PAPER_FILLINGS)),
            ("compensation", self.compensation, ("auto", *PAPER_COMPENSATIONS)),
        ):
            if value not in allowed:
                raise StreamerError(f"{setting} is one of {', '.join(map(repr, allowed))}, not {value!r}.")
        if not isinstance(self.embedder, str | Path | None):
            raise StreamerError(
                f"embedder is 'builtin', 'campplus', an ONNX file, an hf: name or None, not {self.embedder!r}."
            )
        if self.exact and self.embedder is not None:
            raise StreamerError("The papers' systems are mixtures alone: pass embedder=None with them.")
        if self.hole_filling in PAPER_FILLINGS and self.compensation not in ("auto", "none"):
            raise StreamerError(f"hole_filling={self.hole_filling!r} is its paper's system, which has no compensation.")

    @property
    def exact(self) -> bool:
        return self.hole_filling in PAPER_FILLINGS or self.compensation != "auto"

    @property
    def external(self) -> str | Path | None:
        return None if self.embedder == "builtin" else self.embedder

    @property
    def views(self) -> tuple[str, ...]:
        """The embedders whose cosines the default scorer weighs."""
        if self.embedder is None:
            return ("cms",) if self.exact else ("transform", "cms", "full-band")
        return ("transform", "cms", *(("network", "external") if self.external else ("encoder", "network")))

    @property
    def embedding_views(self) -> tuple[str, ...]:
        """Those that `Engine.embed` gives."""
        return ("cms",) if self.embedder is None else ("external",) if self.external else ("encoder", "network")

    @property
    def name(self) -> str:
        if self.exact:
            return f"exact {self.hole_filling if self.hole_filling in PAPER_FILLINGS else self.compensation}"
        views = "mixtures" if self.embedder is None else "external" if self.external else "network"
        return views if self.hole_filling else f"{views} unfilled"
