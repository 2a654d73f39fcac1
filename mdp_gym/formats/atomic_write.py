"""Write a file atomically, so that a failure leaves its previous contents intact."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..utils.type_aliases import FilePath


def check_writable(path: FilePath) -> Path:
    """Return the resolved `path`, or raise `OSError` if it cannot name a regular file."""
    target = Path(path).resolve()  # replace the target of a symlink, not the symlink
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise OSError(f"cannot write {path}: expected a regular file in an existing directory")
    return target


@contextmanager
def open_atomic_writer(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block exits without an exception."""
    target = check_writable(path)
    temporary_path = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
