"""Format the message for a failed exploration, with only the fixes that apply to the env."""

from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from ..introspection.object_graph import ObjectGraphSnapshot
from ..utils.type_aliases import Env
from .exceptions import (
    UNTRACKED_STATE_HINT,
    BeliefLimitError,
    BranchLimitError,
    ExplorationError,
    ModelMismatchError,
    NotEnumerableError,
    ResetBranchLimitError,
    StateLimitError,
    UnboundedClockError,
    UnrollingLimitError,
    WorkLimitError,
)
from .randomness.rng_patching import RngPatcher
from .settings import ExplorationSettings
from .transition_enumeration import TransitionEnumerator

_MAX_SAMPLED_SNAPSHOTS = 1000
_FIXED_SEEDS_FIX = (
    "restrict reset to a few seeds, with explore(env, seed=range(10)). The policy then knows "
    "everything that those seeds determine, such as the order of a shuffled deck, so it may "
    "outperform any real agent"
)
_FEWER_DRAWS_FIX = "draw only the values that determine the outcome"


class EnvProbe(NamedTuple):
    """An env whose exploration failed, with what is needed to test which fixes apply to it."""

    env: Env
    rng_patcher: RngPatcher
    settings: ExplorationSettings

    def is_reset_seed_dependent(self) -> bool:
        """Return whether `reset` succeeds, and draws from a generator that its `seed` seeded."""
        snapshot = ObjectGraphSnapshot([self.env])
        try:
            reset = partial(self.settings.reset_env, self.env)
            return self.rng_patcher.is_reset_seed_dependent(reset)
        except Exception:
            return False
        finally:
            snapshot.restore()


def annotate_state_limit_error(error: StateLimitError, enumerator: TransitionEnumerator) -> None:
    """Set `error.snapshot_count`, and `error.attribute` to the one with the most distinct values.

    This restores snapshots, so it must be called while the sandbox is still prepared.
    """
    sandbox = enumerator.sandbox
    snapshots = enumerator.snapshots
    error.snapshot_count = len(snapshots)
    if isinstance(error, UnboundedClockError | UnrollingLimitError) and sandbox.counters.clocks:
        error.attribute = sandbox.counters.clocks[0].describe()
        return
    if isinstance(error, BeliefLimitError):
        sample = [snapshots[index] for index in error.snapshot_indices[:_MAX_SAMPLED_SNAPSHOTS]]
    else:
        sample = snapshots[:: len(snapshots) // _MAX_SAMPLED_SNAPSHOTS + 1]
    if keys := sandbox.collect_value_keys(sample):
        error.attribute = max(keys, key=lambda variable: len(keys[variable])).describe()


def format_exploration_error(error: ExplorationError, probe: EnvProbe) -> str:
    """Return the cause of `error` and its possible fixes. `probe` tests which fixes apply."""
    message = _format_cause(error, probe)
    space = probe.env.observation_space
    has_float_observations = isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)
    if isinstance(error, NotEnumerableError) and has_float_observations:
        return f"{message}. If its state is continuous, approximate it with mdp_gym.discretize"
    return message


def _format_cause(error: ExplorationError, probe: EnvProbe) -> str:
    match error:
        case ModelMismatchError():
            return _format_mismatch_error(error, probe.settings.ignore)
        case WorkLimitError():
            return f"{error}. {_join_fixes([_FEWER_DRAWS_FIX, _suggest_larger_limit(probe)])}"
        case BranchLimitError():
            return _format_branch_limit_error(error, probe)
        case StateLimitError():
            return _format_state_limit_error(error, probe)
    return str(error)


def _format_mismatch_error(error: ModelMismatchError, ignored_names: tuple[str, ...]) -> str:
    hint = UNTRACKED_STATE_HINT
    if ignored_names:
        hint = f"An attribute in ignore={list(ignored_names)} affects the dynamics"
    return f"real episodes disagree with the extracted model. In {error}. {hint}"


def _format_branch_limit_error(error: BranchLimitError, probe: EnvProbe) -> str:
    is_reset = isinstance(error, ResetBranchLimitError)
    fixes = _suggest_fixed_seeds(probe) if is_reset else []
    fixes += _FEWER_DRAWS_FIX, _suggest_larger_limit(probe)
    return (
        f"the random draws of one {'reset' if is_reset else 'step'} have more than "
        f"{probe.settings.max_paths_per_call:,} execution paths. {_join_fixes(fixes)}"
    )


def _format_state_limit_error(error: StateLimitError, probe: EnvProbe) -> str:
    name = error.attribute
    has_horizon = probe.settings.horizon is not None
    horizon_fix = "reduce horizon" if has_horizon else "pass horizon to solve or score"
    if isinstance(error, BeliefLimitError):
        cause = (
            f"attribute {name} is hidden from the agent, and there are too many distinct beliefs "
            "about it"
        )
        fixes = ["add it to the observation", horizon_fix, *_suggest_fixed_seeds(probe)]
    elif isinstance(error, UnboundedClockError):
        cause = (
            f"attribute {name} is a step counter that the env reads, and the episode length is "
            "unbounded"
        )
        fixes = ["wrap the env in a TimeLimit", horizon_fix]
    else:
        cause = (
            f"the env has too many states, possibly infinitely many: {error.snapshot_count:,} so "
            f"far, which differ most in attribute {name}"
        )
        fixes = [_suggest_larger_limit(probe), horizon_fix, *_suggest_fixed_seeds(probe)]
    return f"{cause}. {_join_fixes(fixes)}"


def _suggest_fixed_seeds(probe: EnvProbe) -> list[str]:
    is_applicable = not probe.settings.seeds and probe.is_reset_seed_dependent()
    return [_FIXED_SEEDS_FIX] if is_applicable else []


def _suggest_larger_limit(probe: EnvProbe) -> str:
    return f"increase max_states of explore above {probe.settings.max_states:,}"


def _join_fixes(fixes: list[str]) -> str:
    sentence = "; or ".join(fixes)
    return sentence[0].upper() + sentence[1:]
