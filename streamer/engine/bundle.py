"""A model bundle: a folder of ONNX graphs, safetensors arrays and one JSON file. Nothing in it is pickled."""

import dataclasses
import hashlib
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy

from streamer.channel.selector import Selector
from streamer.decision.calibration import Calibration
from streamer.embedding.backend import Backend
from streamer.engine.migration import OldIndex, migrate
from streamer.errors import ModelError
from streamer.gmm.mixture import Mixture

FORMAT = 2
_PACKAGE = Path(__file__).resolve().parent.parent
_INDEX = "bundle.json"

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The selector, and a background for each route: one pair for the default scorer and one for the exact one."""

    selector: Selector
    raw: Mixture
    cms: Mixture
    exact_raw: Mixture
    exact_cms: Mixture


class _Version(msgspec.Struct):
    format: int


class _Index(_Version):
    sha256: dict[str, str]
    calibrations: list[Calibration]


class Bundle:
    """Parts by file name. Those on disk are read, and checked, when they are first needed."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._parts: dict[str, bytes] = {}
        self._digests: dict[str, str] = {}
        self.calibrations: list[Calibration] = []
        if folder is not None:
            index = _read_index(folder)
            self._digests = index.sha256
            if isinstance(index, OldIndex):
                migrate(self, index.calibrations, Bundle.open(None))
            else:
                self.calibrations = index.calibrations

    @staticmethod
    def open(folder: str | Path | None) -> "Bundle":
        """That folder, else the shipped bundle: inside the package once installed, beside it in a checkout."""
        shipped = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent / "models" / "bundle"
        return Bundle(shipped if folder is None else Path(folder))

    def __contains__(self, name: str) -> bool:
        return name in self._digests

    def __getitem__(self, name: str) -> bytes:
        if name in self._parts:
            return self._parts[name]
        if name not in self or self._folder is None:
            raise ModelError(f"The model bundle has no {name}, which these settings need.")
        data = _read(self._folder / name)
        if hashlib.sha256(data).hexdigest() != self._digests[name]:
            raise ModelError(f"{self._folder / name} is damaged: it does not match its checksum in {_INDEX}.")
        return data

    def __setitem__(self, name: str, data: bytes) -> None:
        self._parts[name], self._digests[name] = data, hashlib.sha256(data).hexdigest()

    def load(self, name: str, kind: type[T]) -> T:
        """A dataclass of arrays, and of such dataclasses."""
        return _assembled(kind, safetensors.numpy.load(self[f"{name}.safetensors"]), "")

    def put(self, name: str, value: object) -> None:
        self[f"{name}.safetensors"] = safetensors.numpy.save(_flattened(value, ""))

    def backend(self, view: str) -> Backend:
        return self.load(f"backend-{view}", Backend)

    def index(self) -> bytes:
        """Stands for the whole bundle, since it holds the checksum of every part."""
        return msgspec.json.format(msgspec.json.encode(_Index(FORMAT, self._digests, self.calibrations))) + b"\n"

    def save(self, folder: Path) -> None:
        parts = {name: self[name] for name in self._digests} | {_INDEX: self.index()}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, data in parts.items():
                (folder / name).write_bytes(data)
        except OSError as error:
            raise ModelError(f"The bundle cannot be written to {folder}: {error.strerror}.") from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path.parent} is not a whole model bundle: {path.name}: {error.strerror}.") from error


def _read_index(folder: Path) -> _Index | OldIndex:
    data = _read(folder / _INDEX)
    try:
        if (version := msgspec.json.decode(data, type=_Version).format) not in (1, FORMAT):
            raise ModelError(f"{folder} is a bundle of format {version}, and this release reads 1 to {FORMAT}.")
        index: _Index | OldIndex = msgspec.json.decode(data, type=_Index if version == FORMAT else OldIndex)
    except msgspec.DecodeError as error:
        raise ModelError(f"{folder / _INDEX} is damaged: {error}.") from error
    if any(Path(name).name != name for name in index.sha256):
        raise ModelError(f"{folder / _INDEX} is damaged: it names a file outside its folder.")
    return index


def _flattened(value: Any, prefix: str) -> dict[str, np.ndarray]:
    if not dataclasses.is_dataclass(value):
        return {prefix.rstrip("."): np.array(value, order="C")}
    parts = (_flattened(getattr(value, field.name), f"{prefix}{field.name}.") for field in dataclasses.fields(value))
    return {name: array for part in parts for name, array in part.items()}


def _assembled(kind: type[T], arrays: dict[str, np.ndarray], prefix: str) -> T:
    return kind(
        **{
            name: _assembled(typing.cast(type, hint), arrays, f"{prefix}{name}.")
            if dataclasses.is_dataclass(hint)
            else arrays[prefix + name]
            for name, hint in typing.get_type_hints(kind).items()
        }
    )
