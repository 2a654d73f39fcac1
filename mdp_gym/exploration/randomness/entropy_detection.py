"""Detect randomness that no script supplies: system entropy, and draws in the env's threads."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from functools import wraps
from random import Random
from threading import Thread, current_thread, get_ident
from typing import Any

from ...introspection.object_graph import AttributeAccessor, Namespace, ObjectGraphSnapshot
from ...private_api.cpython_internals import get_frame, get_system_random_entry
from ...private_api.numpy_internals import UNPICKLING_MODULE, get_seed_entropy_entry
from ..exceptions import NotEnumerableError
from .call_status import CallStatus, get_module_name, is_internal_frame, iterate_env_frames

# Replaces an entry of a namespace for the duration of the exploration.
type PatchFunction = Callable[[Namespace, str, object], None]

_read_entropy = os.urandom  # bound before any patch
_FIX = "Draw from self.np_random in reset and step, or use monte_carlo_evaluation"


class EntropyDetector:
    """Patches the sources of system entropy, and tracks the threads that belong to the env.

    Args:
        status: Receives the errors.
        patch: Installs each wrapper.
    """

    def __init__(self, status: CallStatus, patch: PatchFunction) -> None:
        self._status = status
        self._patch = patch
        self._thread_id = get_ident()
        self._env_threads: set[Thread] = set()

    def install(self, reachable_objects: list[object]) -> None:
        """Install the wrappers. The threads among `reachable_objects` belong to the env."""
        os_entries = [(vars(os), name) for name in ("urandom", "getrandom") if name in vars(os)]
        for namespace, name in (*os_entries, get_system_random_entry()):
            self._patch(namespace, name, _prepend_check(self._check_entropy, namespace[name]))
        self._patch(*get_seed_entropy_entry(), self._draw_seed_entropy)
        self._patch(AttributeAccessor(Thread), "start", self._wrap_thread_start(Thread.start))
        # A snapshot does not traverse an executor, which holds its worker threads.
        executors = [
            vars(value) for value in reachable_objects if issubclass(type(value), Executor)
        ]
        for value in (*reachable_objects, *ObjectGraphSnapshot(executors).objects):
            if issubclass(type(value), Thread) and value is not current_thread():
                self._add_env_thread(value)  # type: ignore[arg-type]

    def check_draw_thread(self) -> None:
        """Fail the current run if the calling thread belongs to the env."""
        if current_thread() in self._env_threads:
            self._status.pending_signal = NotEnumerableError(
                f"it draws random numbers in its thread {current_thread().name!r}, where they "
                f"cannot be enumerated. {_FIX}"
            )

    def _is_in_run(self) -> bool:
        return self._status.is_enumerating and get_ident() == self._thread_id

    def _check_entropy(self) -> None:
        self.check_draw_thread()
        if not self._is_in_run():
            return
        modules = list(map(get_module_name, iterate_env_frames(get_frame(1))))
        # A library may create a key or a seed when the env first imports it.
        if not any(module.startswith("importlib") for module in modules):
            self._status.abort_run(_make_entropy_error())

    def _draw_seed_entropy(self, bit_count: int) -> int:
        """Replace the function that a `SeedSequence` or a bit generator calls if it has no seed."""
        frame = get_frame(1)
        # Unpickling, and `RandomState(seed)` in a proxy, overwrite the entropy that they draw.
        if get_module_name(frame) != UNPICKLING_MODULE:
            self.check_draw_thread()
            if self._is_in_run() and not is_internal_frame(frame):
                self._status.abort_conversion(frame, _make_entropy_error())
        return int.from_bytes(_read_entropy(bit_count // 8))

    def _wrap_thread_start(self, original: Callable[[Thread], None]) -> Callable[[Thread], None]:
        def start_thread(thread: Thread) -> None:
            if get_ident() == self._thread_id or current_thread() in self._env_threads:
                self._add_env_thread(thread)
            original(thread)

        return start_thread

    def _add_env_thread(self, thread: Thread) -> None:
        if not self._env_threads:
            # Such a thread can create a `Random` of its own, which has no proxy.
            for name in ("random", "getrandbits"):
                method = _prepend_check(self.check_draw_thread, getattr(Random, name))
                self._patch(AttributeAccessor(Random), name, method)
        self._env_threads.add(thread)


def _make_entropy_error() -> NotEnumerableError:
    return NotEnumerableError(
        "it reads system entropy, as os.urandom, secrets, SystemRandom and uuid4 do, whose "
        f"outcomes cannot be enumerated. {_FIX}"
    )


def _prepend_check(check: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call_after_check(*args: object, **kwargs: object) -> object:
        check()
        return function(*args, **kwargs)

    return call_after_check
