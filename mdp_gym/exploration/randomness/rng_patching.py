"""Replace every generator that an env holds, imports or creates by a proxy."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import is_
from random import Random
from threading import RLock, get_ident
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

from ...envs.wrapper_inspection import get_layers
from ...introspection.object_graph import (
    MISSING,
    AttributeAccessor,
    Namespace,
    ObjectGraphSnapshot,
    replace_contents,
    set_entry,
)
from ...introspection.rng_state import compute_generator_key
from ...private_api.cpython_function_caches import CACHED_FUNCTION_TYPE
from ...private_api.cpython_internals import check_cpython_support, get_global_random
from ...private_api.gymnasium_internals import RNG_ATTRIBUTE, check_gymnasium_support
from ...private_api.numpy_internals import get_global_random_state
from ...utils.type_aliases import Env
from ..exceptions import ExplorationError
from ..state.attribute_refs import find_global_refs, is_library_module
from ..state.function_caches import FunctionCaches
from .call_rewriting import rewrite_calls
from .choice_sequence import ChoiceSequence
from .clock_seed_detection import ClockSeedDetector
from .entropy_detection import EntropyDetector
from .generator_proxies import (
    PROXY_TYPES,
    RNG_FACTORIES,
    FactoryProxy,
    RngBackend,
    RngProxy,
    RngRouter,
    SeedSequenceProxy,
)
from .scripted_generators import ScriptedGenerator, ScriptedRandom, ScriptedRandomState
from .symbolic_calls import SymbolicCalls
from .wide_seeds import WideSeed

# All threads share the modules `random` and `numpy.random`, so only one may patch them at a time.
_PATCH_LOCK = RLock()
# Arbitrary distinct seeds, for finding out how `reset` uses its seed.
_PROBE_SEEDS = (7, 8)
# Real draws during the search only discover variables, so an endless loop can be left early.
_MAX_WARM_UP_DRAWS = 10_000
# Functions of `numpy.random` that call a method with a different name.
_NUMPY_ALIASES = {"ranf": "random_sample", "sample": "random_sample"}


def _make_scripted_backend(choices: ChoiceSequence) -> RngBackend:
    """Return a backend whose draws are determined by `choices`."""
    return {
        Generator: ScriptedGenerator(choices),
        RandomState: ScriptedRandomState(choices),
        Random: ScriptedRandom(choices),
    }.__getitem__


def make_seeded_backend(seed: int) -> RngBackend:
    """Return a backend of real generators, each with a distinct seed derived from `seed`."""
    return {
        rng_type: make_rng(len(RNG_FACTORIES) * seed + index)
        for index, (rng_type, make_rng) in enumerate(RNG_FACTORIES.items())
    }.__getitem__


@contextmanager
def patch_rngs(env: Env) -> Iterator[RngPatcher]:
    """Route all random draws of `env` through proxies, and restore the generators on exit.

    Raises:
        UnsupportedVersionError: CPython, numpy or Gymnasium lacks a required private name.
    """
    check_cpython_support()
    check_gymnasium_support()
    with _PATCH_LOCK, ExitStack() as exit_stack:
        yield RngPatcher(env, exit_stack)


class RngPatcher:
    """Installs proxies for the generators of `env`, until `exit_stack` closes.

    Attributes:
        router: Selects the backend of all the proxies.
        global_refs: The globals and class attributes that the env's code can reach.
        global_proxies: The proxies for the global generators of `random` and `numpy.random`.
        function_caches: The proxies for the env's cached functions, which must not store draws.
    """

    def __init__(self, env: Env, exit_stack: ExitStack) -> None:
        self.router = RngRouter(make_seeded_backend(0))
        self._exit_stack = exit_stack
        # A proxy that outlives the patch then forwards to a real generator in every thread.
        exit_stack.callback(setattr, self.router, "thread_id", None)
        self._bit_generator_ids: set[int] = set()
        self._replacement_by_id: dict[int, object] = {}
        self._constant_seeds: set[str] = set()
        self._reset_seed: int | None = None
        self.function_caches = FunctionCaches(get_layers(env), self._forbid_draws, exit_stack)
        self.global_refs = find_global_refs(ObjectGraphSnapshot([env]).objects)
        graph = ObjectGraphSnapshot([env, *(ref.get() for ref in self.global_refs)])
        random_proxy = self._substitute_proxies(get_global_random())
        numpy_proxy = self._substitute_proxies(get_global_random_state())
        self.global_proxies: list[RngProxy] = [random_proxy, numpy_proxy]
        self._patch_module_functions(random, random_proxy, aliases={})
        self._patch_module_functions(np.random, numpy_proxy, aliases=_NUMPY_ALIASES)
        self._patch_factories()
        box_sample = _wrap_box_sample(gym.spaces.Box.sample)
        self._patch_callable(AttributeAccessor(gym.spaces.Box), "sample", box_sample)
        entropy_detector = EntropyDetector(self.router.status, self._patch_callable)
        entropy_detector.install(graph.objects)
        self.router.on_other_thread_draw = entropy_detector.check_draw_thread
        self._bit_generator_ids = {id(x) for x in graph.objects if isinstance(x, BitGenerator)}
        self._replace_references(graph)
        # Envs and spaces create a generator on first use, which would appear as a change of state.
        spaces = [value for value in graph.objects if isinstance(value, gym.Space)]
        for owner in (get_layers(env)[-1], *spaces):
            if getattr(owner, RNG_ATTRIBUTE, None) is None:
                self._patch_entry(vars(owner), RNG_ATTRIBUTE, self._make_proxy(Generator))

    @contextmanager
    def use_backend(self, backend: RngBackend) -> Iterator[None]:
        """Serve all draws from `backend` within the context."""
        previous_backend = self.router.backend
        self.router.backend = backend
        try:
            yield
        finally:
            self.router.backend = previous_backend

    @contextmanager
    def use_scripted_draws(self, choices: ChoiceSequence) -> Iterator[None]:
        """Let `choices` determine all draws within the context.

        A run may then raise `RestartSearch`, after rewriting a call or to trace a seed.
        """
        router = self.router
        choices.status = status = router.status
        clock_detector = ClockSeedDetector(status)

        def check_seed(proxy: RngProxy, seed: object) -> None:
            if status.is_enumerating and seed is not self._reset_seed:
                clock_detector.check_seed(seed)

        with ExitStack() as exit_stack:
            exit_stack.enter_context(self.use_backend(_make_scripted_backend(choices)))
            exit_stack.callback(clock_detector.stop_tracing)
            for owner, name, value in (
                (router, "on_seed", check_seed),
                (router, "max_draws", _MAX_WARM_UP_DRAWS),
                (
                    status,
                    "rewrite_calls",
                    partial(rewrite_calls, SymbolicCalls(status), exit_stack),
                ),
            ):
                exit_stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            yield

    def reset_with_seed(self, reset: Callable[..., Any], seed: int) -> Any:
        """Return `reset(seed=seed)`, and then make the generators that it seeded random again.

        `seed` thus determines only the initial layout. A generator with a constant seed, as found
        by `detect_constant_seeds`, stays deterministic.
        """
        self._reset_seed = seed
        with self._record_seeds() as seeded_proxies:
            result = reset(seed=seed)
        for proxy, proxy_seed in seeded_proxies:
            if _format_seed(proxy_seed) not in self._constant_seeds:
                proxy.seeded_rng = None
        return result

    def detect_constant_seeds(self, reset: Callable[..., object]) -> None:
        """Record the seeds that `reset` uses regardless of its `seed` argument."""
        seed_sets = []
        for seed in _PROBE_SEEDS:
            with self._record_seeds() as seeded_proxies:
                reset(seed=seed)
            seed_sets.append({_format_seed(proxy_seed) for _, proxy_seed in seeded_proxies})
        self._constant_seeds = set.intersection(*seed_sets)

    def is_reset_seed_dependent(self, reset: Callable[..., object]) -> bool:
        """Return whether `reset` draws from a generator that it has seeded."""
        with self._record_seeds() as seeded_proxies:
            reset(seed=_PROBE_SEEDS[0])
        return any(
            compute_generator_key(proxy.seeded_rng)
            != compute_generator_key(RNG_FACTORIES[proxy.rng_type](seed))
            for proxy, seed in seeded_proxies
            if proxy.seeded_rng and not isinstance(seed, BitGenerator)
        )

    @contextmanager
    def _record_seeds(self) -> Iterator[list[tuple[RngProxy, object]]]:
        """Yield a list that receives each proxy seeded within the context, with its seed."""
        seeded_proxies: list[tuple[RngProxy, object]] = []
        previous_callback = self.router.on_seed

        def record_seed(proxy: RngProxy, seed: object) -> None:
            previous_callback(proxy, seed)
            seeded_proxies.append((proxy, seed))

        self.router.on_seed = record_seed
        try:
            yield seeded_proxies
        finally:
            self.router.on_seed = previous_callback

    @contextmanager
    def _forbid_draws(self, error: ExplorationError) -> Iterator[None]:
        """Raise `error` for a draw within the context, unless its generator was seeded there."""
        previous_callback = self.router.on_draw

        def check_draw(proxy: RngProxy) -> None:
            if not any(proxy is seeded_proxy for seeded_proxy, _ in seeded_proxies):
                raise error

        with self._record_seeds() as seeded_proxies:
            self.router.on_draw = check_draw
            try:
                yield
            finally:
                self.router.on_draw = previous_callback

    def _make_proxy(self, rng_type: type, seed: object = None) -> RngProxy:
        if isinstance(seed, RngProxy):
            return seed
        if id(seed) in self._bit_generator_ids and _has_system_entropy(seed):
            seed = None
        proxy = PROXY_TYPES[rng_type](self.router)
        proxy.reseed(seed)
        return proxy

    def _construct_proxy(self, rng_type: type, *args: object, **kwargs: object) -> RngProxy:
        """Accept the seed under any keyword, since each factory names it differently."""
        return self._make_proxy(rng_type, *args, *kwargs.values())

    def _make_proxy_and_seed(self, seed: int | None = None) -> tuple[RngProxy, int]:
        """Replace `gymnasium.utils.seeding.np_random`."""
        reported_seed = 0 if seed is None or isinstance(seed, WideSeed) else seed
        return self._make_proxy(Generator, seed), reported_seed

    def _patch_entry(self, namespace: Namespace, name: str, value: object) -> None:
        self._exit_stack.callback(set_entry, namespace, name, namespace.get(name, MISSING))
        namespace[name] = value

    def _patch_callable(self, namespace: Namespace, name: str, replacement: object) -> None:
        """Patch an entry, and register `replacement` for other references to the same callable."""
        if (original := namespace.get(name)) is not None:
            self._replacement_by_id[id(original)] = replacement
        self._patch_entry(namespace, name, replacement)

    def _patch_module_functions(
        self, module: ModuleType, proxy: RngProxy, aliases: dict[str, str]
    ) -> None:
        for name in module.__all__:
            method_name = aliases.get(name, name)
            if name[0].islower() and hasattr(proxy.rng_type, method_name):
                self._patch_callable(vars(module), name, getattr(proxy, method_name))

    def _patch_factories(self) -> None:
        factories: list[tuple[ModuleType, str, Callable[..., object]]] = [
            (random, "Random", partial(self._construct_proxy, Random)),
            (np.random, "RandomState", partial(self._construct_proxy, RandomState)),
            (np.random, "Generator", partial(self._construct_proxy, Generator)),
            (np.random, "default_rng", partial(self._construct_proxy, Generator)),
            (seeding, "np_random", self._make_proxy_and_seed),
        ]
        for module, name, make_proxy in factories:
            factory = FactoryProxy(getattr(module, name), make_proxy, self.router)
            self._hide_patch_from_other_threads(module, name)
            self._patch_callable(vars(module), name, factory)

    def _hide_patch_from_other_threads(self, module: ModuleType, name: str) -> None:
        """Keep `getattr(module, name)` unpatched in other threads, since pickle checks it."""
        thread_id = get_ident()
        original = getattr(module, name)
        attribute = property(lambda _: vars(module)[name] if get_ident() == thread_id else original)
        self._exit_stack.callback(setattr, module, "__class__", type(module))
        module.__class__ = type("module", (type(module),), {name: attribute})

    def _substitute_proxies(self, value: Any) -> Any:
        """Return `value` with proxies for its generators, or the same object if it has none.

        This handles a generator or a cached function, and methods, properties, tuples and partials
        of those.
        """
        cls = type(value)
        if id(value) in self._replacement_by_id:
            return self._replacement_by_id[id(value)]
        if cls in PROXY_TYPES:
            proxy = self._replacement_by_id[id(value)] = self._make_proxy(cls)
            self.router.originals[id(proxy)] = value
            return proxy
        if cls is SeedSequence:
            self._replacement_by_id[id(value)] = SeedSequenceProxy(value, self.router.status)
            return self._replacement_by_id[id(value)]
        if cls in (MethodType, BuiltinFunctionType) and type(value.__self__) in PROXY_TYPES:
            return getattr(self._substitute_proxies(value.__self__), value.__name__)
        if cls is CACHED_FUNCTION_TYPE and not is_library_module(value.__module__):
            self._replacement_by_id[id(value)] = self.function_caches.make_proxy(value)
            return self._replacement_by_id[id(value)]
        if cls is MethodType and type(value.__func__) is CACHED_FUNCTION_TYPE:
            return MethodType(self._substitute_proxies(value.__func__), value.__self__)
        if cls in (staticmethod, classmethod) and type(value.__func__) is CACHED_FUNCTION_TYPE:
            return cls(self._substitute_proxies(value.__func__))
        if cls is property and type(value.fget) is CACHED_FUNCTION_TYPE:
            return value.getter(self._substitute_proxies(value.fget))
        if cls is tuple:
            items = tuple(map(self._substitute_proxies, value))
            return value if all(map(is_, items, value)) else items
        if cls is partial:
            call = value.func, *value.args
            new_call = self._substitute_proxies(call)
            return value if new_call is call else partial(*new_call, **value.keywords)
        return value

    def _replace_references(self, graph: ObjectGraphSnapshot) -> None:
        """Substitute proxies in the env's globals, and in the fields and containers of `graph`."""
        entries = [(ref.namespace, ref.name, ref.get()) for ref in self.global_refs]
        for namespace, name, value in entries + list(graph.fields):
            if (new_value := self._substitute_proxies(value)) is not value:
                self._patch_entry(namespace, name, new_value)
        for container, items in graph.containers:
            old_items = tuple(items)
            if (new_items := self._substitute_proxies(old_items)) is old_items:
                continue
            if isinstance(container, dict):
                for (key, value), (_, new_value) in zip(old_items, new_items, strict=True):
                    if new_value is not value:
                        self._patch_entry(container, key, new_value)
            else:
                self._exit_stack.callback(replace_contents, container, items)
                replace_contents(container, list(new_items))


def _has_system_entropy(bit_generator: Any) -> bool:
    """Return whether `bit_generator` was created without a seed, and so has 128 random bits."""
    entropy = getattr(bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy >= 2**64


def _format_seed(seed: object) -> str:
    """Return a string that is equal for equal seeds, including arrays and bit generators."""
    return repr(getattr(seed, "seed_seq", seed))


def _wrap_box_sample(original_sample: Callable[..., object]) -> Callable[..., object]:
    """Return a `Box.sample` that draws directly from the integers of a bounded integer box.

    Gymnasium stores uniform draws in a float array before it rounds them, which a symbolic draw
    does not support.
    """

    def sample_box(box: Any, *args: object, **kwargs: object) -> object:
        rng = box.np_random
        is_scripted = isinstance(rng, RngProxy) and type(rng.resolve_target()) is ScriptedGenerator
        if is_scripted and box.dtype.kind in "iub" and box.is_bounded() and not (args or kwargs):
            return np.asarray(rng.integers(box.low, box.high, dtype=box.dtype, endpoint=True))
        return original_sample(box, *args, **kwargs)

    return sample_box
