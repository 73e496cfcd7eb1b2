"""Writes a report's file so that a failed write leaves the old one whole."""

import errno
import os
import stat
from contextlib import suppress

_MOST_LINKS = 40  # Linux's own limit
# The folder is read-only or sticky, or the file is a mount point, as with `docker run -v report.json:...`.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def save(path: str, data: bytes) -> None:
    """Put the data in a file, keeping its mode and the links to it. Raises OSError."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if _is_descriptor(path) or path.endswith("/") or (old and not stat.S_ISREG(old.st_mode)):
        with open(path, "ab") as stream:
            stream.write(data)
        return
    if old is None:
        _replace(os.path.realpath(path), data, None)
        return
    with open(os.open(path, os.O_WRONLY), "wb", buffering=0) as file:  # a read-only file is refused here
        try:
            if old.st_nlink == 1:
                _replace(os.path.realpath(path), data, old)
                return
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
        _overwrite(file.fileno(), data, old.st_size)


def _is_descriptor(path: str) -> bool:
    """Say whether a path such as /dev/stdout names a file that is already open, and so must not be replaced."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        if folder.startswith(("/proc/", "/dev/fd")):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return False


def _replace(path: str, data: bytes, old: os.stat_result | None) -> None:
    """Write a new file beside the old one, and rename it when it is complete."""
    temporary = os.path.join(os.path.dirname(path), f".abiscan-{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb") as file:
            if old:
                with suppress(OSError):  # only root may give a file away
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(data)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _overwrite(descriptor: int, data: bytes, old_size: int) -> None:
    """Write over a file in place. The part that needs new room goes first, since that is what a full disk refuses."""
    try:
        _write_at(descriptor, data[old_size:], old_size)
    except OSError:
        os.ftruncate(descriptor, old_size)
        raise
    _write_at(descriptor, data[:old_size], 0)
    os.ftruncate(descriptor, len(data))


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)
