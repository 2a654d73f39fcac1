"""Replace the env's `functools.cache` functions by private copies, and check that they are pure.

No snapshot covers a cache. That is sound only if its results depend on no random draw and are
never mutated.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache
from types import MethodType
from typing import Any, NamedTuple

from ...introspection.object_graph import (
    MISSING,
    ObjectGraphSnapshot,
    SnapshotConstant,
    is_immutable,
)
from ...private_api.cpython_function_caches import list_cache_entries
from ..exceptions import ExplorationError, RestartSearch

_FRAMES_PER_CACHED_CALL = 3  # The function, and two methods of its proxy.

# Returns a context in which a random draw raises the given error.
type DrawGuard = Callable[[ExplorationError], AbstractContextManager[None]]


class _MutableResult(NamedTuple):
    function_name: str
    snapshot: ObjectGraphSnapshot


class FunctionCaches:
    """The cached functions of one env, and the mutable results that they have returned.

    Args:
        layers: The env's layers, which a result may reference without containing them.
        forbid_draws: Guards each computation of a result.
        exit_stack: Receives the callbacks that restore the results in the original caches.
    """

    def __init__(
        self, layers: Iterable[object], forbid_draws: DrawGuard, exit_stack: ExitStack
    ) -> None:
        self.forbid_draws = forbid_draws
        self._layer_ids = set(map(id, layers))
        self._exit_stack = exit_stack
        self._proxies: list[_CacheProxy] = []
        self._result_by_part_id: dict[int, _MutableResult] = {}
        self._result_by_id: dict[int, _MutableResult] = {}
        self._returned_results: dict[int, _MutableResult] = {}
        self._validated_clears: set[_CacheProxy] = set()

    def make_proxy(self, original: Any) -> object:
        """Return a replacement for the cached function `original`, with the same entries."""
        if not self._proxies:
            self._exit_stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
            sys.setrecursionlimit(_FRAMES_PER_CACHED_CALL * sys.getrecursionlimit())
        proxy = _CacheProxy(original, self)
        self._proxies.append(proxy)
        results = [entry.result for entry in proxy.initial_entries]
        self._exit_stack.callback(ObjectGraphSnapshot(results, self._layer_ids).restore)
        for result in results:
            self.record_result(proxy.function_name, result)
        return proxy

    def record_result(self, function_name: str, value: object) -> None:
        """Make the next `validate_call` check `value`, which `function_name` has returned."""
        if id(value) not in self._result_by_id:
            if is_immutable(value):
                return
            result = _MutableResult(function_name, ObjectGraphSnapshot([value], self._layer_ids))
            self._result_by_id[id(value)] = result
            self._result_by_part_id.update(dict.fromkeys(map(id, result.snapshot.objects), result))
        self._returned_results[id(value)] = self._result_by_id[id(value)]

    def validate_call(self, state_objects: Iterable[object]) -> None:
        """Check the results that the last call received, or could reach through `state_objects`.

        A cache that the env clears may depend on the env's state, so it lasts for one call only.

        Raises:
            ExplorationError: A result was mutated.
            RestartSearch: The env cleared a cache for the first time.
        """
        if not self._proxies:
            return
        if self._result_by_part_id:
            for part_id in self._result_by_part_id.keys() & map(id, state_objects):
                result = self._result_by_part_id[part_id]
                self._returned_results[id(result.snapshot.roots[0])] = result
            _check_results(self._returned_results.values())
            self._returned_results.clear()
        cleared_proxies = {proxy for proxy in self._proxies if proxy.was_cleared}
        for proxy in cleared_proxies:
            proxy.cache_clear()
        if cleared_proxies != self._validated_clears:
            self._validated_clears = cleared_proxies
            raise RestartSearch

    def check_all_results(self) -> None:
        """Raise `ExplorationError` if any result has been mutated."""
        _check_results(self._result_by_id.values())

    def restore_entries(self) -> None:
        """Give each proxy the entries of its original, and no others."""
        for proxy in self._proxies:
            proxy.restore_entries()


def _check_results(results: Iterable[_MutableResult]) -> None:
    for function_name, snapshot in results:
        if not snapshot.is_unchanged():
            raise ExplorationError(
                f"it mutates a result of the cached function {function_name}, so the change "
                "outlasts the episode. Copy the result before changing it, or remove the cache"
            )


class _CacheProxy(SnapshotConstant):
    """A cached function with its own cache, which reports each result to `caches`."""

    def __init__(self, original: Any, caches: FunctionCaches) -> None:
        self._original = original
        self._caches = caches
        self._cached_function = lru_cache(**original.cache_parameters())(self._compute_result)
        self._preset_result: object = MISSING
        self.function_name = getattr(original, "__qualname__", repr(original.__wrapped__))
        self.initial_entries = list_cache_entries(original)
        self.was_cleared = False
        self.cache_info = self._cached_function.cache_info
        self.restore_entries()

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        result = self._cached_function(*args, **kwargs)
        self._caches.record_result(self.function_name, result)
        return result

    def __get__(self, instance: object, cls: type | None = None) -> object:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> object:
        return getattr(self._original, name)

    def __deepcopy__(self, memo: object) -> _CacheProxy:
        return self

    def cache_clear(self) -> None:
        self.was_cleared = True
        self._cached_function.cache_clear()

    def restore_entries(self) -> None:
        self._cached_function.cache_clear()
        for entry in self.initial_entries:
            self._preset_result = entry.result
            self._cached_function(*entry.args, **entry.kwargs)
        self._preset_result = MISSING

    def _compute_result(self, /, *args: object, **kwargs: object) -> object:
        if self._preset_result is not MISSING:
            return self._preset_result
        error = ExplorationError(
            f"the cached function {self.function_name} draws a random number, so its cache is "
            "hidden state. Store the draw in an attribute that reset assigns, or remove the cache"
        )
        with self._caches.forbid_draws(error):
            return self._original.__wrapped__(*args, **kwargs)
