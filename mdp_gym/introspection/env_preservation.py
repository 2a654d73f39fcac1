"""Run the caller's env object, and restore its state afterwards.

A deep copy is not equivalent: it detaches numpy views, and its closures still reference the
original env.
"""

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import cloudpickle
import numpy as np

from ..envs.wrapper_inspection import bypass, get_layers, is_render_wrapper
from ..utils.type_aliases import Env
from .object_graph import ObjectGraphSnapshot


@contextmanager
def preserve_env_state(env: Env) -> Iterator[Env]:
    """Disable the windows, videos and log files of `env`, and restore its state on exit."""
    snapshot = ObjectGraphSnapshot([env])
    try:
        for layer in get_layers(env):
            attributes = vars(layer)
            if is_render_wrapper(layer):
                bypass(layer)
            if attributes.get("render_mode") == "human":
                attributes["render_mode"] = None
            if "results_writer" in attributes:  # Stable-Baselines3's Monitor.
                attributes.update(results_writer=None, allow_early_resets=True)
        yield env
    finally:
        snapshot.restore()


class SharedEnv:
    """An env that several jobs use. Threads share it under a lock, and processes get a copy."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self._lock = RLock()

    @contextmanager
    def acquire(self) -> Iterator[Env]:
        """Lock the env for the calling thread, and restore its state on exit."""
        with self._lock, preserve_env_state(self.env) as env:
            yield env

    def __reduce__(self) -> tuple[Callable[[bytes], SharedEnv], tuple[bytes]]:
        with self._lock, io.BytesIO() as file:
            _ViewPreservingPickler(file).dump(self.env)
            return _load_shared_env, (file.getvalue(),)


def _load_shared_env(data: bytes) -> SharedEnv:
    return SharedEnv(pickle.loads(data))


class _ViewPreservingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Extends cloudpickle, which preserves closures, to keep array views attached to their base."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is not np.ndarray or type(value.base) is not np.ndarray:
            return super().reducer_override(value)
        if value.dtype.hasobject or not value.base.flags.forc:
            return NotImplemented
        offset = value.ctypes.data - value.base.ctypes.data
        return np.ndarray, (value.shape, value.dtype, value.base, offset, value.strides)
