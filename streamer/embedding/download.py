"""Finding an embedder's file: on the disk, or on the Hugging Face hub. Nothing else downloads anything."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from streamer.errors import ModelError


@dataclass(frozen=True)
class Published:
    """A model that goes by a short name, pinned to one file."""

    name: str
    repository: str
    file: str
    revision: str
    sha256: str
    probe: tuple[float, ...]
    """What the copy that the shipped bundle was calibrated on gives. Another export may differ a little."""

    @property
    def path(self) -> Path:
        """Among the user's data, since a cache may be emptied under a worker that must not download."""
        from platformdirs import user_data_path

        folder = os.environ.get("STREAMER_MODELS") or user_data_path("streamer", appauthor=False) / "models"
        return Path(folder).expanduser() / f"{self.name}.onnx"

    def is_here(self) -> bool:
        return self.path.is_file() and checksum(self.path) == self.sha256

    def fetch(self) -> Path:
        """Downloads it unless it is here. The file appears whole and checked, or not at all."""
        if self.is_here():
            return self.path
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", f"{self.name}.", self.path.parent) as scratch:
                arrived = _download(self.name, self.repository, self.file, self.revision, scratch)
                if checksum(arrived) != self.sha256:
                    raise ModelError(
                        f"The download of {self.name} does not match its checksum, so it was discarded. "
                        "Try again, and check any proxy, or mirror in HF_ENDPOINT.",
                        code="download_failed",
                    )
                arrived.replace(self.path)
        except OSError as error:
            raise ModelError(
                f"{self.name} cannot be kept in {self.path.parent}: {error.strerror}. "
                "Name another folder in STREAMER_MODELS.",
                code="download_failed",
            ) from error
        return self.path


PUBLISHED = {
    "campplus": Published(
        name="campplus",
        repository="csukuangfj/speaker-embedding-models",
        file="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
        probe=(
            *(0.1145, -0.3036, -0.0405, -0.3976, -0.0171, 0.1334, 0.022, 0.3302, 0.0957, 0.0055, -0.1078, 0.3984),
            *(0.0251, -0.2428, 0.228, -0.0537, -0.0526, 0.1911, 0.0168, 0.2846, 0.2332, -0.255, -0.1028, 0.2507),
        ),
    )
}


def located(source: str | Path) -> Path:
    """The file of a published name, an hf: name or a path. The first two may be downloaded."""
    if isinstance(source, str) and source in PUBLISHED:
        return PUBLISHED[source].fetch()
    if not str(source).startswith("hf:"):
        if not Path(source).is_file():
            raise ModelError(
                f"The embedder {source} is not a file. Give campplus, builtin, an ONNX file or hf:owner/repo/file."
            )
        return Path(source)
    parts = str(source).removeprefix("hf:").split("/", 2)
    if len(parts) != 3:
        raise ModelError(f"{source} must have the form hf:owner/repo/file.onnx.")
    return _download(str(source), "/".join(parts[:2]), parts[2])


def published_as(path: Path) -> Published | None:
    """Whatever the file is called, and however it came here."""
    digest = checksum(path)
    return next((model for model in PUBLISHED.values() if model.sha256 == digest), None)


def checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from error


def _download(name: str, repository: str, file: str, revision: str | None = None, folder: str | None = None) -> Path:
    """Into that folder, else the hub's cache. The hub's client draws the progress bar."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        if folder is not None:  # With no network this fails at once, where the download retries for half a minute.
            get_hf_file_metadata(hf_hub_url(repository, file, revision=revision))
        return Path(hf_hub_download(repository, file, revision=revision, local_dir=folder))
    except Exception as error:  # the hub's errors come from three libraries
        # Its own message for a failed connection is about its cache.
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        raise ModelError(
            f"{name} cannot be downloaded: {cause}. Check the connection, or name a mirror in HF_ENDPOINT.",
            code="download_failed",
        ) from error
