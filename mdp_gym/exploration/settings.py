"""The options of one exploration."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from ..utils.type_aliases import Env
from .randomness.rng_patching import RngPatcher
from .transition_enumeration import DEFAULT_MAX_STATES


class ExplorationSettings(NamedTuple):
    """The validated arguments of `explore`, and options that only the planners set.

    Attributes:
        seeds: Seeds for `reset`, each equally likely. If empty, every draw of `reset` is random.
        options: The `options` argument of `reset`.
        ignore: Names of attributes to leave out of the state.
        measures: Keys of `info` to record in the model.
        max_states: Limit on the number of states. The other limits scale with it.
        masked: Whether to try only the actions that `action_masks()` allows.
        horizon: Number of steps that the caller needs. A larger model may be truncated there.
        progress: Whether to show a progress bar.
    """

    seeds: tuple[int, ...] = ()
    options: dict[str, Any] | None = None
    ignore: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()
    max_states: int = DEFAULT_MAX_STATES
    masked: bool = True
    horizon: int | None = None
    progress: bool = False

    @property
    def max_paths_per_call(self) -> int:
        """The limit on the execution paths of one `reset` or `step` call."""
        return 2 * self.max_states

    def reset_env(self, env: Env, seed: int | None = None) -> object:
        """Call `env.reset` with `seed` and a copy of `options`, omitting either if it is None."""
        kwargs: dict[str, Any] = {}
        if self.options is not None:
            kwargs["options"] = deepcopy(self.options)
        if seed is not None:
            kwargs["seed"] = seed
        return env.reset(**kwargs)

    def build_reset_distribution(
        self, env: Env, rng_patcher: RngPatcher
    ) -> dict[Callable[[], object], float]:
        """Return a reset function for each distinct seed, with its probability."""
        reset = partial(self.reset_env, env)
        if not self.seeds:
            return {reset: 1.0}
        return {
            partial(rng_patcher.reset_with_seed, reset, seed): count / len(self.seeds)
            for seed, count in Counter(self.seeds).items()
        }
