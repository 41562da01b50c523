"""The model that a store's commands and workers use."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from streamer.embedding.download import PUBLISHED, checksum, located
from streamer.errors import ModelError
from streamer.store.errors import StoreError
from streamer.store.store import Store

if TYPE_CHECKING:
    from streamer import Engine

RECOMMENDED = "campplus"
_KEY = "model"
_BUILT_IN = ("builtin", "none")


class ModelChoice(msgspec.Struct, frozen=True, omit_defaults=True):
    """An embedder by name or path, and a bundle's folder or None for the shipped one. The checksums are of the files
    that the paths led to, so that no machine takes another model for this one."""

    embedder: str = "builtin"
    bundle: str | None = None
    embedder_sha256: str | None = None
    bundle_sha256: str | None = None

    @staticmethod
    def of(bundle: str | None, embedder: str | None) -> "ModelChoice":
        """From what a user gave, which is downloaded if it must be."""
        from streamer.engine.bundle import Bundle

        embedder, embedder_sha256, bundle_sha256 = embedder or "builtin", None, None
        if bundle is not None:
            Bundle.open(bundle)  # for its account of what is wrong with the folder
            bundle, bundle_sha256 = str(Path(bundle).absolute()), checksum(_index_of(bundle))
        if embedder not in _BUILT_IN:
            file = located(embedder)
            if embedder not in PUBLISHED:
                embedder, embedder_sha256 = str(file.absolute()), checksum(file)
        return ModelChoice(embedder, bundle, embedder_sha256, bundle_sha256)

    @property
    def name(self) -> str:
        return self.embedder if self.bundle is None else f"{self.bundle} with {self.embedder}"

    @property
    def command(self) -> str:
        words = [self.embedder] if self.bundle is None else [self.bundle, "--embedder", self.embedder]
        return f"streamer model use {shlex.join(words)}"

    def is_same(self, other: "ModelChoice") -> bool:
        """Wherever their files lie."""
        return self._contents() == other._contents()

    def fault(self) -> str | None:
        """Why this machine cannot load it without the network, and what to do."""
        if (published := PUBLISHED.get(self.embedder)) and not published.is_here():
            state = "damaged" if published.path.exists() else "missing"
            return f"{published.path} is {state}. Run `{self.command}` on this machine, as this user."
        files = {Path(self.embedder): self.embedder_sha256, _index_of(self.bundle or ""): self.bundle_sha256}
        for file, expected in files.items():
            if expected is not None and not file.is_file():
                return f"{file} is missing. Put it back, or choose again with `streamer model use`."
            if expected is not None and checksum(file) != expected:
                return f"{file} has changed. Put the old one back, or take the new one with `{self.command}`."
        return None

    def engine(self, false_accept_rate: float | None = None, *, allow_replays: bool = False) -> "Engine":
        """Never downloads."""
        from streamer import Engine

        if fault := self.fault():
            raise ModelError(f"The store's model is {self.name}, but {fault}", code="model_missing")
        embedder = None if self.embedder == "none" else self.embedder
        if false_accept_rate is None:
            return Engine(self.bundle, embedder=embedder, allow_replays=allow_replays)
        return Engine(self.bundle, embedder=embedder, false_accept_rate=false_accept_rate, allow_replays=allow_replays)

    def _contents(self) -> tuple[str, str | None]:
        published = PUBLISHED.get(self.embedder)
        return published.sha256 if published else self.embedder_sha256 or self.embedder, self.bundle_sha256


def recorded_model(store: Store) -> ModelChoice | None:
    """None until someone has chosen."""
    if (text := store.settings.get(_KEY)) is None:
        return None
    try:
        return msgspec.json.decode(text, type=ModelChoice)
    except msgspec.DecodeError:
        raise StoreError(
            "The store's choice of model is damaged. Choose again with `streamer model use`.", code="bad_store"
        ) from None


def record_model(store: Store, choice: ModelChoice, *, actor: str) -> None:
    store.settings.set(_KEY, msgspec.json.encode(choice).decode(), actor=actor)


def model_for(store: Store, bundle: str | None = None, embedder: str | None = None) -> ModelChoice:
    """The store's. Either option sets that aside as a whole, since a bundle is calibrated for its embedder."""
    if bundle is None and embedder is None:
        return recorded_model(store) or ModelChoice()
    return ModelChoice.of(bundle, embedder)


def _index_of(bundle: str) -> Path:
    """It holds the checksum of every part."""
    return Path(bundle) / "bundle.json"
