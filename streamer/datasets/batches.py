"""Many speakers' recordings, laid out in a folder or listed in a manifest."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streamer.datasets.manifests import read_manifest
from streamer.errors import StreamerError
from streamer.transports.formats.containers import AUDIO_SUFFIXES


class Excerpt(NamedTuple):
    path: Path
    channel: int | None = None
    start: float = 0.0
    end: float | None = None


@dataclass
class Person:
    """`where` is the first file or row that names them."""

    name: str
    where: str
    excerpts: list[Excerpt] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    consent: str | None = None


def audio_files(folder: Path) -> list[Path]:
    """In the folder and below it, but not hidden ones, such as the `._` files that macOS leaves."""
    found = [
        path
        for top in folder.iterdir()  # rglob does not enter a linked folder, and a speaker's may be one.
        for path in (top.rglob("*") if top.is_dir() else [top])
        if path.suffix.lower() in AUDIO_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    if not found:
        raise StreamerError(f"{folder} holds no audio files.")
    return sorted(found)


def read_batch(path: Path) -> list[Person]:
    people: dict[str, Person] = {}
    if path.is_dir():
        for file in audio_files(path):
            top = path / file.relative_to(path).parts[0]
            name = unicodedata.normalize("NFC", file.stem if top == file else top.name)
            people.setdefault(name, Person(name, str(top))).excerpts.append(Excerpt(file))
    else:
        for entry in read_manifest(path):
            person = people.setdefault(entry.speaker, Person(entry.speaker, entry.row.where))
            person.excerpts.append(Excerpt(entry.path, entry.channel, entry.start, entry.end))
            person.consent = entry.row["consent"] or person.consent
            if entry.row["group"]:
                person.groups.append(entry.row["group"])
    return list(people.values())
