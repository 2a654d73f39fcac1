"""Proxies that forward each random draw to a scripted, a seeded or the original generator."""

from collections.abc import Callable
from copy import deepcopy
from random import Random
from threading import get_ident
from typing import Any

from numpy.random import PCG64, Generator, RandomState, SeedSequence, default_rng

from ...introspection.object_graph import SnapshotConstant
from ..exceptions import NotEnumerableError
from .call_status import MAX_DRAWS_PER_CALL, CallStatus
from .scripted_generators import raise_generator_state_error
from .wide_seeds import WideSeed, find_wide_seed

type Rng = Generator | RandomState | Random
# Maps a generator type to the object that implements its methods.
type RngBackend = Callable[[type], Any]

# Each factory takes a seed.
RNG_FACTORIES: dict[type, Callable[[Any], Rng]] = {
    Generator: default_rng,
    RandomState: RandomState,
    Random: Random,
}
# numpy's constructors require a bit generator, but a proxy never draws from its own.
_PLACEHOLDER_BIT_GENERATOR = PCG64(0)


class RngRouter(SnapshotConstant):
    """The routing state that all proxies of one exploration share.

    Attributes:
        status: The state of the current call of the env.
        max_draws: The limit on the draws of a call outside the path enumerator.
        thread_id: The exploring thread, or None after exploration. All other threads draw from
            the original generators.
        originals: The generator that each proxy replaces, by the id of the proxy.
        other_thread_originals: The originals that another thread has used.
        has_wide_seeds: Whether the env has seeded a generator with a `WideSeed`.
        on_seed: Called with the proxy and the seed when the exploring thread seeds a proxy.
        on_draw: If set, called with the proxy when the exploring thread draws from it.
        on_other_thread_draw: Called when any other thread draws from a proxy.
    """

    def __init__(self, backend: RngBackend) -> None:
        self.status = CallStatus()
        self.max_draws = MAX_DRAWS_PER_CALL
        self.backend = backend
        self.thread_id: int | None = get_ident()
        self.originals: dict[int, Rng] = {}
        self.other_thread_originals: set[Rng] = set()
        self.has_wide_seeds = False
        self.on_seed: Callable[[RngProxy, object], None] = lambda proxy, seed: None
        self.on_draw: Callable[[RngProxy], None] | None = None
        self.on_other_thread_draw: Callable[[], None] = lambda: None

    @property
    def backend(self) -> RngBackend:
        """Serves the draws of the exploring thread. Assigning it restarts the count of draws."""
        return self._backend

    @backend.setter
    def backend(self, backend: RngBackend) -> None:
        self._backend = backend
        self.status.remaining_draws = self.max_draws


class RngProxy:
    """Mixin for a generator subclass whose public methods forward to `resolve_target()`.

    Attributes:
        rng_type: The generator type that the proxy replaces.
        is_copy: Whether the proxy would repeat the random values of another one.
        router: The shared routing state.
        seeded_rng: A real generator, if the env has seeded the proxy. Its draws are then
            deterministic, and its position is part of the env's state.
    """

    rng_type: type

    def __init__(self, router: RngRouter) -> None:
        if self.rng_type is not Random:
            self.rng_type.__init__(self, _PLACEHOLDER_BIT_GENERATOR)  # type: ignore[misc]
        self.router = router
        self.is_copy = False
        self.seeded_rng: Rng | None = None

    def resolve_target(self) -> Any:
        """Return the object that serves the calling thread's draws."""
        router = self.router
        if get_ident() != router.thread_id:
            router.on_other_thread_draw()
            return self._get_real_rng()
        status = router.status
        status.remaining_draws -= 1
        if status.remaining_draws < 0:
            status.raise_draw_limit_error()
        if router.on_draw:
            router.on_draw(self)
        if self.is_copy:
            raise NotEnumerableError(
                "it draws from a copy of a generator, or from one of two generators with the same "
                "random seed, so the values repeat. Draw from a single generator"
            )
        return self.seeded_rng or router._backend(self.rng_type)

    def _get_real_rng(self) -> Any:
        """Return the generator for threads other than the exploring one."""
        if (original := self.router.originals.get(id(self))) is not None:
            self.router.other_thread_originals.add(original)
            return original
        self.seeded_rng = self.seeded_rng or RNG_FACTORIES[self.rng_type](None)
        return self.seeded_rng

    def reseed(self, seed: object) -> None:
        """Make the draws deterministic with `seed`, or random if `seed` is None or wide."""
        if get_ident() != self.router.thread_id:
            self.resolve_target().seed(seed)
            return
        self.seeded_rng = None
        self.is_copy = False
        if (wide_seed := find_wide_seed(seed)) is not None:
            self.router.has_wide_seeds = True
            self.is_copy = not wide_seed.register_stream(self.rng_type)
        elif seed is not None:
            self.seeded_rng = RNG_FACTORIES[self.rng_type](seed)
            self.router.on_seed(self, seed)

    def __deepcopy__(self, memo: object = None) -> Any:
        if get_ident() != self.router.thread_id:
            return deepcopy(self._get_real_rng())
        if self.seeded_rng:
            return deepcopy(self.seeded_rng)
        copy = type(self)(self.router)
        copy.is_copy = True
        return copy

    def __reduce__(self) -> Any:
        if get_ident() != self.router.thread_id:
            return deepcopy, (self._get_real_rng(),)
        if self.router.status.is_enumerating and not self.seeded_rng:
            raise_generator_state_error("pickle")
        return deepcopy, (self.resolve_target(),)


class GeneratorProxy(RngProxy, Generator):
    """Proxy for `numpy.random.Generator`."""

    rng_type = Generator
    _spawn_count = 0  # the children of `seeded_rng`, whose own count no snapshot restores

    def __copy__(self) -> GeneratorProxy:
        return self  # a shallow copy shares the bit generator

    def spawn(self, n_children: int) -> list[Any]:
        """Return independent generators, which are deterministic if this one is."""
        target = self.resolve_target()
        if get_ident() != self.router.thread_id:
            return target.spawn(n_children)  # type: ignore[no-any-return]
        children = [GeneratorProxy(self.router) for _ in range(n_children)]
        if self.seeded_rng:
            parent_seed = _copy_seed_sequence(target.bit_generator.seed_seq, self._spawn_count)
            self._spawn_count += n_children
            for child, seed in zip(children, parent_seed.spawn(n_children), strict=True):
                child.reseed(type(target.bit_generator)(seed))
        return children

    @property
    def bit_generator(self) -> Any:
        """The bit generator of the target. A scripted target has none."""
        target = self.resolve_target()
        if type(target) is not Generator:
            raise_generator_state_error("bit_generator")
        return target.bit_generator


class RandomStateProxy(RngProxy, RandomState):
    """Proxy for `numpy.random.RandomState`."""

    rng_type = RandomState

    def seed(self, seed: object = None) -> None:
        """Call `reseed`, with the signature of `RandomState.seed`."""
        self.reseed(seed)


class RandomProxy(RngProxy, Random):
    """Proxy for `random.Random`."""

    rng_type = Random
    __copy__ = RngProxy.__deepcopy__

    def seed(self, a: object = None, version: int = 2) -> None:
        """Call `reseed`, with the signature of `Random.seed`."""
        self.reseed(a)


class SeedSequenceProxy(SnapshotConstant, SeedSequence):
    """Replaces a `SeedSequence` that outlives episodes, so that each child is a new random seed."""

    def __init__(self, original: SeedSequence, status: CallStatus) -> None:
        SeedSequence.__init__(self, **original.state)
        self._status = status
        self._spawn_count = 0

    def spawn(self, n_children: int) -> list[Any]:
        """Return wide seeds to the path enumerator, and ordinary children otherwise."""
        if self._status.is_enumerating:
            return WideSeed(self._status, set()).spawn(n_children)
        children = _copy_seed_sequence(self, self._spawn_count).spawn(n_children)
        self._spawn_count += n_children
        return children


def _copy_seed_sequence(original: Any, added_child_count: int) -> SeedSequence:
    child_count = original.n_children_spawned + added_child_count
    return SeedSequence(**original.state | {"n_children_spawned": child_count})


class FactoryProxy(SnapshotConstant):
    """Replaces a class or function that creates generators, such as `default_rng`.

    The exploring thread calls `make_proxy`, and other threads call `original`. Instance checks,
    subclassing and type unions also use `original`.
    """

    def __init__(self, original: Any, make_proxy: Callable[..., object], router: RngRouter) -> None:
        self._original = original
        self._make_proxy = make_proxy
        self._router = router

    def __call__(self, *args: object, **kwargs: object) -> object:
        """Create a proxy in the exploring thread, and a real generator in any other."""
        factory = self._make_proxy if get_ident() == self._router.thread_id else self._original
        return factory(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self._original, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._original)

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(cls, self._original)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (self._original,)

    def __or__(self, other: object) -> object:
        return self._original | other

    __ror__ = __or__


PROXY_TYPES: dict[type, type[RngProxy]] = {
    cls.rng_type: cls for cls in (GeneratorProxy, RandomStateProxy, RandomProxy)
}


def _make_forwarding_method(name: str) -> Callable[..., object]:
    def call_target(self: RngProxy, *args: object, **kwargs: object) -> object:
        return getattr(self.resolve_target(), name)(*args, **kwargs)

    call_target.__name__ = name
    return call_target


def _define_forwarding_methods() -> None:
    for rng_type, proxy_type in PROXY_TYPES.items():
        for name in dir(rng_type):
            if name[0].islower() and name not in vars(proxy_type):
                setattr(proxy_type, name, _make_forwarding_method(name))


_define_forwarding_methods()
