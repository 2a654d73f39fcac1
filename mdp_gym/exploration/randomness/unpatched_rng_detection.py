"""Detect draws from a generator that no proxy replaces.

Such a draw advances the generator, but so does a draw by an unrelated thread. If any generator has
advanced, the search is therefore repeated with all calls traced, to find which thread uses it.
"""

import gc
from collections.abc import Callable, Hashable
from random import Random, SystemRandom
from threading import get_ident
from types import BuiltinFunctionType, FrameType, MethodType
from typing import Any

from numpy.random import BitGenerator, Generator, RandomState

from ...introspection.rng_state import compute_generator_key, compute_torch_rng_key
from ...private_api.numpy_internals import get_bit_generator
from ..exceptions import ExplorationError, NotEnumerableError
from .call_tracing import trace_calls
from .generator_proxies import RngProxy, RngRouter
from .scripted_generators import ScriptedRandom

_TORCH_RNG = sentinel("_TORCH_RNG")  # stands for torch's global generator


def run_with_rng_check[Result](router: RngRouter, search: Callable[[], Result]) -> Result:
    """Return `search()`, which may be called twice.

    Raises:
        NotEnumerableError: The env drew from a generator that has no proxy. This takes precedence
            over an error of `search`, which it may have caused.
    """
    excluded_types = _collect_subclasses(RngProxy, SystemRandom) | {ScriptedRandom}
    rng_types = _collect_subclasses(BitGenerator, Random) - excluded_types
    generators = [_TORCH_RNG, *(value for value in gc.get_objects() if type(value) in rng_types)]
    list_advanced = _watch_generators(generators)
    try:
        result = search()
    except ExplorationError:
        if not (suspects := list_advanced()):
            raise
    else:
        if not (suspects := list_advanced()):
            return result
    return _DrawTracer(router, suspects).run_search(search)


class _DrawTracer:
    """Attributes the draws of `suspects` to the env or to other threads."""

    def __init__(self, router: RngRouter, suspects: list[object]) -> None:
        self._router = router
        self._suspects = suspects
        self._suspect_ids = set(map(id, suspects))
        self._other_thread_ids: set[int] = set()

    def run_search[Result](self, search: Callable[[], Result]) -> Result:
        with trace_calls(self._record_call):
            list_advanced = _watch_generators(self._suspects)
            try:
                result = search()
            except ExplorationError:
                self._check_advanced(list_advanced())
                raise
            self._check_advanced(list_advanced())
        return result

    def _record_call(self, frame: FrameType, function: object, argument: object) -> None:
        for generator in map(_find_generator, (function, argument)):
            if id(generator) not in self._suspect_ids:
                continue
            if get_ident() != self._router.thread_id:
                self._other_thread_ids.add(id(generator))
            elif self._router.status.is_enumerating:
                self._router.status.abort_run(_make_error(generator))

    def _check_advanced(self, generators: list[object]) -> None:
        """Raise for a generator that no other thread was seen to use, as compiled code may draw."""
        originals = self._router.other_thread_originals.copy()  # those threads may still add to it
        other_thread_ids = self._other_thread_ids | {id(_find_generator(rng)) for rng in originals}
        for generator in generators:
            if id(generator) not in other_thread_ids:
                raise _make_error(generator)


def _watch_generators(generators: list[object]) -> Callable[[], list[object]]:
    """Return a function that lists the `generators` that have advanced since this call."""
    initial_keys = list(map(_compute_key, generators))
    return lambda: [
        generator
        for generator, key in zip(generators, initial_keys, strict=True)
        if _compute_key(generator) != key
    ]


def _compute_key(generator: Any) -> Hashable:
    if isinstance(generator, Random):
        # The compiled base class also works on an object that is still under construction.
        return super(Random, generator).getstate()
    return compute_torch_rng_key() if generator is _TORCH_RNG else compute_generator_key(generator)


def _find_generator(value: Any) -> object:
    """Return the object whose state would change if `value`, or a method of it, drew a number."""
    cls = type(value)
    if cls is BuiltinFunctionType and str(value.__module__).partition(".")[0] == "torch":
        return _TORCH_RNG
    if cls in (MethodType, BuiltinFunctionType):
        return _find_generator(value.__self__)
    if str(cls.__module__).partition(".")[0] == "torch":
        return _TORCH_RNG
    return get_bit_generator(value) if cls in (Generator, RandomState) else value


def _make_error(generator: object) -> NotEnumerableError:
    description = "torch's generator" if generator is _TORCH_RNG else "a generator inside a library"
    return NotEnumerableError(
        f"it draws from {description}, whose outcomes cannot be enumerated. Draw from "
        "self.np_random, or use monte_carlo_evaluation"
    )


def _collect_subclasses(*classes: type) -> set[type]:
    """Return `classes` and all of their direct and indirect subclasses."""
    return set(classes).union(*(_collect_subclasses(*cls.__subclasses__()) for cls in classes))
