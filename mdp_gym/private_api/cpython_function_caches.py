"""Read the entries of a `functools.lru_cache`, which has no public interface for them."""

import functools
import gc
from typing import Any, NamedTuple

from .cpython_internals import CPYTHON

CACHED_FUNCTION_TYPE: type = type(functools.cache(len))


class CacheEntry(NamedTuple):
    """The arguments of one cached call, and its result."""

    args: tuple[object, ...]
    kwargs: dict[str, object]
    result: object


def list_cache_entries(function: Any) -> list[CacheEntry]:
    """Return the entries of the cached `function`. A bounded cache lists the least recent first."""
    CPYTHON.get_attribute(functools, "_lru_cache_wrapper")
    # The order is that of `lru_cache_tp_traverse`. A bounded cache has three referents per entry.
    _, *links, cache, _, keyword_marker, _, _, _ = gc.get_referents(function)
    items = zip(links[::3], links[1::3], strict=True) if links else cache.items()
    is_typed = function.cache_parameters()["typed"]
    return [CacheEntry(*_parse_key(key, keyword_marker, is_typed), result) for key, result in items]


def _parse_key(
    key: Any, keyword_marker: object, is_typed: bool
) -> tuple[tuple[object, ...], dict[str, object]]:
    """Split a key: arguments, then the marker and each name and value, then each value's type."""
    if type(key) is not tuple:
        return (key,), {}
    marker_index = next((index for index, item in enumerate(key) if item is keyword_marker), None)
    if marker_index is None:
        return key[: len(key) // 2] if is_typed else key, {}
    keywords = key[marker_index + 1 :]
    if is_typed:
        keywords = keywords[: (len(keywords) - marker_index) // 3 * 2]
    return key[:marker_index], dict(zip(keywords[::2], keywords[1::2], strict=True))
