"""Encryption, and the master keys, which are kept apart from the database."""

import base64
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from streamer.store.errors import StoreError
from streamer.store.private_files import staged

KEY_BYTES = 32
_NONCE_BYTES = 12
_LOCK_SECONDS = 10


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def seal(key: bytes, data: bytes, purpose: str) -> bytes:
    """AES-256-GCM. The purpose is authenticated, so one speaker's row cannot be passed off as another's."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, purpose.encode())


def unseal(key: bytes, sealed: bytes, purpose: str) -> bytes:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose.encode())
    except (InvalidTag, ValueError):
        raise StoreError(
            f"The stored {purpose} is damaged or was altered. Restore a backup.", code="bad_store"
        ) from None


def key_id(key: bytes) -> str:
    return hashlib.sha256(b"streamer key id" + key).hexdigest()[:16]


class Keyring:
    """The master keys, oldest first, in base64: from STREAMER_KEY, else one a line in the key file."""

    def __init__(self, file: Path | None = None) -> None:
        self._from_environment = None if file else os.environ.get("STREAMER_KEY")
        self._file = (file or Path(os.environ.get("STREAMER_KEY_FILE") or _default_file())).expanduser()
        self.label = "STREAMER_KEY" if self._from_environment else str(self._file)
        self._known: dict[str, bytes] = {}

    def find(self, wanted: str) -> bytes:
        if wanted not in self._known:  # Another process may have rotated the key since it was read.
            self._known = {key_id(key): key for key in self._read()}
        if wanted not in self._known:
            problem = (
                "holds the wrong key for this store" if self._known else "is missing, and this store needs its key"
            )
            raise StoreError(
                f"{self.label} {problem}. Restore that key, or set STREAMER_KEY_FILE to where it is.", code="bad_key"
            )
        return self._known[wanted]

    def newest(self) -> bytes:
        """The last key, which is made if there is none."""
        if not self._read():
            with self._changing() as keys:
                if not keys:  # Another worker may have made it first.
                    keys.append(new_key())
        return self._read()[-1]

    def add(self) -> bytes:
        """Make a key. The older ones stay, for backups and for other stores that share the file."""
        if self._from_environment:
            raise StoreError("Add a new key to the end of STREAMER_KEY, then rotate with --newest.", code="bad_key")
        with self._changing() as keys:
            keys.append(new_key())
        return keys[-1]

    def _read(self) -> list[bytes]:
        try:
            text = self._from_environment or self._file.read_text(encoding="utf-8-sig")
            keys = [base64.b64decode(word, validate=True) for word in text.split()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreError(f"The key file {self._file} cannot be read: {error.strerror}.", code="bad_key") from None
        except ValueError:
            keys = []
        if {len(key) for key in keys} != {KEY_BYTES}:
            raise StoreError(f"{self.label} does not hold a key: {KEY_BYTES} bytes in base64.", code="bad_key")
        return keys

    @contextmanager
    def _changing(self) -> Iterator[list[bytes]]:
        """The keys, to append to. Stores may share the file, and without the lock one would drop another's new key."""
        from filelock import FileLock, Timeout

        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = self._file.resolve()
            with FileLock(f"{file}.lock", timeout=_LOCK_SECONDS, mode=0o600):
                keys = list(before := self._read())
                yield keys
                if keys != before:
                    with staged(file, overwrite=bool(before)) as new:
                        new.writelines(base64.b64encode(key) + b"\n" for key in keys)
        except OSError as error:
            cause = "another program holds its lock" if isinstance(error, Timeout) else error.strerror
            raise StoreError(f"The key cannot be saved in {self._file}: {cause}.", code="bad_key") from None


def _default_file() -> Path:
    from platformdirs import user_config_path

    return user_config_path("streamer", appauthor=False) / "store.key"
