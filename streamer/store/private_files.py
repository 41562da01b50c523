"""Files that only their owner can read, and that appear whole or not at all."""

import errno
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def new_file(path: Path) -> AbstractContextManager[BinaryIO]:
    """For a file that a user names."""
    _refuse_to_overwrite(path)
    return staged(path, overwrite=False)


@contextmanager
def staged(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Give an empty file to fill, then put it at `path` and on the disk.

    Where the system allows, the file has no name until it is whole, so that not even SIGKILL leaves a part of it.
    Elsewhere such a part is named for what it is, and the next writer of `path` removes it.
    """
    partial = partial_name(path)
    try:
        for stale in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
            stale.unlink(missing_ok=True)
        nameless = _open_nameless(path.parent)
        with nameless or create_private(partial) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                _link(nameless, partial if overwrite else path)
        if overwrite:
            partial.replace(path)
        elif not nameless:
            _refuse_to_overwrite(path)
            partial.rename(path)
        if os.name == "posix":
            with _opened(path.parent) as folder:
                os.fsync(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")


def create_private(path: Path) -> BinaryIO:
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))


def _refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, "This file exists, and is never overwritten", str(path))


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Linux can, though not on a memory stick or a network drive."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600), "wb")
    return None


def _link(nameless: BinaryIO, path: Path) -> None:
    with _opened(path.parent) as folder:  # Without a descriptor, Python's link does not follow /proc's.
        os.link(f"/proc/self/fd/{nameless.fileno()}", path.name, dst_dir_fd=folder)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
