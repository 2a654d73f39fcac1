"""Every use of numba's private API. This module is the reason for the cap on numba's version."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
lazy from numba.core import caching  # resolved after the version check

from .signals import defer_sigint

SUPPORTED_NUMBA_SERIES = "0.68"  # must match the requirement in pyproject.toml

# Kernels allocate nothing, so they need no reference counting. The omitted wrappers are never
# called, and would only add compile time.
KERNEL_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
CALLEE_OPTIONS = {"no_cpython_wrapper": True}

_COMPILING_MESSAGE = "mdp-gym: compiling kernels, which takes up to two minutes."
_CACHED_MESSAGE = f"{_COMPILING_MESSAGE} Later runs load them from the cache."
_UNCACHED_MESSAGE = (
    f"{_COMPILING_MESSAGE} To cache them, set NUMBA_CACHE_DIR to a writable directory."
)


def check_numba_version(version: str) -> None:
    """Raise `ImportError` unless numba's `version` is in `SUPPORTED_NUMBA_SERIES`."""
    if not version.startswith(f"{SUPPORTED_NUMBA_SERIES}."):
        raise ImportError(
            f"mdp-gym requires numba {SUPPORTED_NUMBA_SERIES}.x, whose private API it uses, but "
            f"numba {version} is installed. Run: pip install --upgrade "
            f"'numba=={SUPPORTED_NUMBA_SERIES}.*'",
            name="numba",
        )


check_numba_version(numba.__version__)


def load_registries(dispatcher: Any) -> None:
    """Import the modules that numba would otherwise import in the first call of `dispatcher`.

    A failure there could not be distinguished from a corrupt cache entry.
    """
    dispatcher.targetctx.refresh()


def enable_disk_cache(dispatcher: Any, function: Callable[..., object]) -> None:
    """Attach a fault-tolerant disk cache to `dispatcher`, which compiles `function`."""
    dispatcher._cache = _create_cache(function)


def has_cache_entry(function: Callable[..., object]) -> bool:
    """Return whether the cache index file of `function` exists."""
    function_cache = _create_cache(function)
    if not isinstance(function_cache, _DiskCache):
        return False
    return Path(function_cache._cache_file._index_path).exists()


def _create_cache(function: Callable[..., object]) -> _DiskCache | _NullCache:
    try:
        return _DiskCache(function)
    except RuntimeError:  # no cache directory is writable
        return _NullCache()


@cache
def _log_once(message: str) -> None:
    logging.getLogger("mdp_agents").warning(message)


class _DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that treats a corrupt file as a miss, ignores write errors, and logs a miss."""

    @defer_sigint()
    def load_overload(self, signature: object, context: object) -> object:
        try:
            compile_result = super().load_overload(signature, context)
        except Exception:  # unpickling corrupt data can raise any exception
            compile_result = None
            with suppress(OSError):
                self.flush()
        if compile_result is None:
            _log_once(_CACHED_MESSAGE)
        return compile_result

    @defer_sigint()
    def save_overload(self, signature: object, compile_result: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, compile_result)


class _NullCache(caching.NullCache):  # type: ignore[misc]
    """A cache that stores nothing, and logs how to enable caching."""

    def load_overload(self, signature: object, context: object) -> None:
        _log_once(_UNCACHED_MESSAGE)
