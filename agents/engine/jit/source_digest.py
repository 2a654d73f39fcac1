"""The digest of the source files that a compiled kernel can depend on.

numba invalidates a cache entry only when the kernel's own file changes, not when a function that it
calls does. `Kernel` therefore puts this digest into the name of each cache file.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

ENGINE_DIRECTORY = Path(__file__).parents[1]

_DIGEST_LENGTH = 10  # hexadecimal digits


@cache
def compute_source_digest(kernel_directory: Path) -> str:
    """Hash the entire engine and, if `kernel_directory` is outside it, that directory's modules."""
    if kernel_directory == ENGINE_DIRECTORY:
        return _hash_files(ENGINE_DIRECTORY.rglob("*.py"))
    engine_digest = compute_source_digest(ENGINE_DIRECTORY)
    if kernel_directory.is_relative_to(ENGINE_DIRECTORY):
        return engine_digest
    return _hash_files(kernel_directory.glob("*.py"), prefix=engine_digest)


def _hash_files(paths: Iterable[Path], prefix: str = "") -> str:
    digest = hashlib.sha256(prefix.encode())
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]
