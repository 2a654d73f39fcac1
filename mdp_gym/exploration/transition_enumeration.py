"""Enumerate the outcomes of an env's `reset`, and of its `step` from any snapshot."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..envs.action_masks import decode_action_mask
from ..envs.space_mapping import estimate_byte_size, make_observation_key
from ..utils.argument_checks import ModelError
from .call_results import (
    CallResult,
    parse_measures,
    parse_observation,
    parse_reset_result,
    parse_reward,
    parse_step_result,
)
from .clocks import ClockAnalyzer
from .exceptions import (
    BranchLimitError,
    ExplorationError,
    ResetBranchLimitError,
    StateLimitError,
    TimeLimitAffectsDynamics,
)
from .randomness.path_enumeration import PathEnumerator
from .state.counters import promote_and_restart
from .state.sandbox import Sandbox, Snapshot
from .state.traced_number import Formula, TracedNumber, concretize_nested
from .state.variables import Role, Variable
from .time_limits import TimeLimitProxy
from .work_limit import WorkLimit

TERMINAL_SNAPSHOT = -1  # The snapshot index after termination or truncation.
DEFAULT_MAX_STATES = 200_000

_DEFAULT_MEMORY_LIMIT = 30_000_000  # In units of about 16 bytes. It grows with `max_states`.
_WARM_UP_STEPS = 40
# An exception with at most this probability is ignored. Examples are a rejection loop that gives
# up after 100 attempts, and a Poisson draw whose tail indexes past a table.
_NEGLIGIBLE_ERROR_PROBABILITY = 1e-8
# Outcomes below this probability are the last that are enumerated before underflow. If they
# contribute more than the given fraction of the mean absolute reward, the mean may diverge.
_TAIL_PROBABILITY = 1e-270
_MAX_TAIL_REWARD_FRACTION = 1e-18

type Reward = float | Formula  # A formula is a function of the env's clocks.
# (output index, reward, next snapshot index). A plain tuple, since every env call creates one.
type Transition = tuple[int, Reward, int]
type TransitionDistribution = dict[Transition, float]


class ObservedOutput(NamedTuple):
    """What one call returns, other than the reward. The agent observes all but `measures`.

    Attributes:
        observation_index: Index into `TransitionEnumerator.observations`.
        terminated: Whether the episode terminated.
        truncated: Whether the episode was truncated without terminating.
        available_actions: The actions that `action_masks()` allows, or None if it was not called.
        info_mask: The value of `info["action_mask"]`, or None if there is none.
        measures: The value of each requested measure.
    """

    observation_index: int
    terminated: bool
    truncated: bool
    available_actions: tuple[int, ...] | None
    info_mask: tuple[Any, ...] | None
    measures: tuple[float, ...]


class EnvCalls(NamedTuple):
    """The functions and options with which the enumerator runs an env.

    Attributes:
        reset_distribution: A reset function for each seed, with its probability.
        step: The env's `step`.
        action_space: The env's action space.
        actions: Every element of `action_space`.
        action_masks: The env's `action_masks` method, or None if it has none.
        masked: Whether to try only the actions that `action_masks` allows.
        time_limits: The time limits whose truncation an outer wrapper may react to.
        measure_names: The keys of `info` to record.
    """

    reset_distribution: dict[Callable[[], object], float]
    step: Callable[[Any], Any]
    action_space: gym.Space[Any]
    actions: list[Any]
    action_masks: Callable[[], ArrayLike] | None
    masked: bool
    time_limits: list[TimeLimitProxy]
    measure_names: tuple[str, ...]


@dataclass(frozen=True)
class _CallFailure:
    """An exception from the env. Failures of one type compare equal, so they form one outcome."""

    error_type: type[Exception]
    error: Exception = field(compare=False)


type _EnvCall = Callable[[], Transition | _CallFailure]


class TransitionEnumerator:
    """Computes transition distributions, and indexes the outputs and snapshots that occur in them.

    Attributes:
        clock_analyzer: None if the env has no clock.
        observations: The distinct observations.
        outputs: The distinct outputs.
        snapshots: The distinct states of the env.
        carried_states: The distinct parts of the reached states that `reset` may depend on.
        work_limit: Counts the calls of `enumerate_step`.
        is_exhaustive: False once an execution path of negligible probability has been dropped.
        seen_measure_names: The requested measures that have occurred in some `info`.
    """

    def __init__(
        self, calls: EnvCalls, sandbox: Sandbox, path_enumerator: PathEnumerator, max_states: int
    ) -> None:
        self.calls = calls
        self.sandbox = sandbox
        self.max_states = max_states
        self.clock_analyzer = ClockAnalyzer(sandbox.counters) if sandbox.counters.clocks else None
        self.observations: list[Any] = []
        self.outputs: list[ObservedOutput] = []
        self.snapshots: list[Snapshot] = []
        self.carried_states: list[Snapshot] = []
        self.work_limit = WorkLimit(max_states)
        self.is_exhaustive = True
        self.seen_measure_names: set[str] = set()
        self._path_enumerator = path_enumerator
        self._has_failure = False
        self._carried_keys = set(sandbox.initial_carried_keys)
        self._observation_indices: dict[Hashable, int] = {}
        self._output_indices: dict[Hashable, int] = {}
        self._snapshot_indices: dict[Hashable, int] = {}
        self._counted_object_graphs: set[Hashable] = set()
        self._remaining_memory = _DEFAULT_MEMORY_LIMIT * max(max_states / DEFAULT_MAX_STATES, 1)

    @property
    def call_count(self) -> int:
        """The number of env calls that have been enumerated."""
        return self._path_enumerator.total_run_count

    def run_warm_up(self) -> None:
        """Take a short random walk, to discover most variables while a restart is still cheap."""
        rng = random.Random(0)
        transition: Transition | _CallFailure | None = self.sample_reset(None)
        t = 0
        for _ in range(_WARM_UP_STEPS):
            if transition is None or isinstance(transition, _CallFailure):
                return
            output_index, _, snapshot_index = transition
            actions = self.get_actions(output_index)
            if snapshot_index == TERMINAL_SNAPSHOT or not actions:
                transition = self.sample_reset(None)
                t = 0
            else:
                transition = self._run_step(snapshot_index, rng.choice(actions), t)
                t += 1

    def sample_reset(self, previous: Snapshot | None) -> Transition | None:
        """Run `reset` once after `previous`, with real generators. Return None if it raises."""
        result = self._run_reset(next(iter(self.calls.reset_distribution)), previous)
        return None if isinstance(result, _CallFailure) else result

    def get_actions(self, output_index: int) -> Sequence[int]:
        """Return the indices of the actions to try after the output `output_index`."""
        available_actions = self.outputs[output_index].available_actions
        if self.calls.masked and available_actions is not None:
            return available_actions
        return range(len(self.calls.actions))

    def enumerate_reset(self, previous: Snapshot | None) -> TransitionDistribution:
        """Return the distribution of the results of `reset`, mixed over the seeds.

        `previous` is one of `carried_states`, or None for the state in which the env was received.
        """
        mixture: TransitionDistribution = {}
        for reset, weight in self.calls.reset_distribution.items():
            call = partial(self._run_reset, reset, previous)
            try:
                distribution, error = self._enumerate_call(call)
            except BranchLimitError:
                raise ResetBranchLimitError from None
            if error:
                self._check_container_types(call, error)
                self._check_error_is_from_env(call, error)
                context = " after an earlier episode" if previous else ""
                raise ExplorationError(f"reset raised {error!r}{context}") from error
            add_weighted_distribution(mixture, distribution, weight)
        return mixture

    def enumerate_step(
        self, output_index: int, snapshot_index: int, action: int, t: int
    ) -> tuple[TransitionDistribution, float]:
        """Enumerate the results of taking `action` from a snapshot at time step `t`.

        Returns:
            The distribution, which is empty if `action` is masked and raises an exception; and
            the first later time step at which the distribution may differ.
        """
        if self.clock_analyzer:
            self.sandbox.counters.usage.clear()
        call = partial(self._run_step, snapshot_index, action, t)
        distribution, error = self._enumerate_call(call)
        if error:
            distribution = {}
            self._check_container_types(call, error)
            if not self._is_action_masked(output_index, action):
                self._check_error_is_from_env(call, error)
                message = self._format_step_error(error, output_index, snapshot_index, action, t)
                raise ExplorationError(message) from error
        elif self.calls.time_limits:
            self._check_time_limits(call, distribution)
        self.work_limit.pending_count -= 1
        if self._path_enumerator.total_run_count > self.work_limit.window_end:
            self.work_limit.check(self.call_count)
        if self.clock_analyzer:
            return distribution, self.clock_analyzer.compute_valid_until(t)
        return distribution, math.inf

    def strip_measures(self, output_index: int) -> int:
        """Return the index of the output that equals the given one but has no measures."""
        output = self.outputs[output_index]
        observation = self.observations[output.observation_index]
        output_key = (
            make_observation_key(observation),
            output.terminated,
            output.truncated,
            output.available_actions,
            output.info_mask,
            (),
        )
        index = self._output_indices.get(output_key)
        return self._add_output(observation, output_key) if index is None else index

    def reserve_memory(self, size: int) -> None:
        """Count `size` units of 16 bytes against the limit, or raise `StateLimitError`."""
        self._remaining_memory -= size
        if self._remaining_memory < 0:
            raise StateLimitError

    def _enumerate_call(self, call: _EnvCall) -> tuple[TransitionDistribution, Exception | None]:
        """Return the distribution of `call`, and its most likely exception unless negligible."""
        path_enumerator = self._path_enumerator
        distribution = path_enumerator.compute_distribution(call)
        if path_enumerator.truncated_probability:
            if path_enumerator.truncated_probability > _compute_min_successor_probability(
                distribution
            ):
                distribution = path_enumerator.compute_distribution(call, truncate_tails=False)
            else:
                self.is_exhaustive = False
        if self._has_failure:
            self._has_failure = False
            failures = {
                result: distribution.pop(result)
                for result in list(distribution)
                if type(result) is _CallFailure
            }
            if sum(failures.values()) > _NEGLIGIBLE_ERROR_PROBABILITY:
                return distribution, max(failures, key=failures.__getitem__).error
            self.is_exhaustive &= not failures
        if path_enumerator.has_underflow:
            _check_reward_tail(distribution)
        return distribution, None

    def _call_raises(self, call: _EnvCall) -> bool:
        _, error = self._enumerate_call(call)
        return bool(error)

    def _run_reset(
        self, reset: Callable[[], object], previous: Snapshot | None
    ) -> Transition | _CallFailure:
        self.sandbox.prepare_reset(previous)
        try:
            return self._record_transition(parse_reset_result(reset()), is_reset=True)
        except Exception as error:
            return self._record_failure(error)

    def _run_step(self, snapshot_index: int, action: int, t: int) -> Transition | _CallFailure:
        calls = self.calls
        self.sandbox.prepare_step(self.snapshots[snapshot_index], t)
        for time_limit in calls.time_limits:
            time_limit.step_call_count = 0
        env_action = calls.actions[action]
        try:
            result = calls.step(env_action if type(env_action) is int else deepcopy(env_action))
            for time_limit in calls.time_limits:
                if time_limit.step_call_count != 1:
                    raise TimeLimitAffectsDynamics
            if type(result) is not tuple or len(result) != 5:  # A standard result needs no parsing.
                result = parse_step_result(result)
            return self._record_transition(result, is_reset=False)
        except Exception as error:
            return self._record_failure(error)

    def _record_failure(self, error: Exception) -> _CallFailure:
        self.sandbox.validate_failed_call(error)
        self._has_failure = True
        return _CallFailure(type(error), error)

    def _record_transition(self, result: CallResult, is_reset: bool) -> Transition:
        """Index the output of the call that just returned, and the env's state after it."""
        observation, reward, terminated, truncated, info = result
        sandbox = self.sandbox
        calls = self.calls
        if sandbox.counters.variables:
            observation = concretize_nested(observation)
        if type(reward) is not float:
            reward = float(reward) if type(reward) is int else self._read_reward(reward)
        terminated = bool(terminated)
        truncated = not terminated and bool(truncated)
        continues = not (terminated or truncated)
        available_actions = (
            self._parse_action_mask(calls.action_masks())
            if calls.action_masks and continues
            else None
        )
        output_key = (
            observation if type(observation) is int else parse_observation(observation),
            terminated,
            truncated,
            available_actions,
            _get_info_mask(info) if info else None,
            self._read_measures(info) if calls.measure_names and not is_reset else (),
        )
        output_index = self._output_indices.get(output_key)
        if output_index is None:
            output_index = self._add_output(observation, output_key)
        sandbox.validate_call(is_reset, continues)
        if not continues:
            self._record_carried_state()
            return output_index, reward, TERMINAL_SNAPSHOT
        state_key = sandbox.compute_state_key()
        snapshot_index = self._snapshot_indices.get(state_key)
        if snapshot_index is None:
            snapshot_index = self._snapshot_indices[state_key] = len(self.snapshots)
            self._add_snapshot(sandbox.take_snapshot(state_key))
            self._record_carried_state()  # The caller may reset before an episode ends.
        return output_index, reward, snapshot_index

    def _read_reward(self, reward: object) -> Reward:
        if type(reward) is not TracedNumber:
            return parse_reward(reward)
        self.sandbox.counters.promote_counters_in([reward.formula])
        formula = reward.get_exact_formula()
        return formula if formula is reward.formula else float(formula)

    def _read_measures(self, info: Mapping[str, Any] | None) -> tuple[float, ...]:
        info = info or {}
        names = self.calls.measure_names
        raw_values = {name: concretize_nested(info[name]) for name in names if name in info}
        self.seen_measure_names.update(raw_values)
        return parse_measures(raw_values, names)

    def _parse_action_mask(self, mask: ArrayLike) -> tuple[int, ...]:
        try:
            is_available = decode_action_mask(self.calls.action_space, mask)
        except ModelError as error:  # As an ordinary exception, it would be attributed to `step`.
            raise ExplorationError(str(error)) from None
        return tuple(np.flatnonzero(is_available).tolist())

    def _add_output(self, observation: object, output_key: tuple[Any, ...]) -> int:
        """Index a new output. `output_key` has its fields, with a key for the observation."""
        observation_key, *other_fields = output_key
        index = self._observation_indices.setdefault(observation_key, len(self.observations))
        if index == len(self.observations):
            self.observations.append(deepcopy(observation))
            self.reserve_memory(estimate_byte_size(observation) // 8)
        output_index = self._output_indices[output_key] = len(self.outputs)
        self.outputs.append(ObservedOutput(index, *other_fields))
        return output_index

    def _add_snapshot(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)
        self._reserve_snapshot_memory(snapshot)
        if len(self.snapshots) > self.max_states:
            raise StateLimitError

    def _record_carried_state(self) -> None:
        if snapshot := self.sandbox.take_carried_snapshot(self._carried_keys):
            self.carried_states.append(snapshot)
            self._reserve_snapshot_memory(snapshot)

    def _reserve_snapshot_memory(self, snapshot: Snapshot) -> None:
        size = sum(
            len(value) if type(value) in (tuple, str, bytes) else 1 for value in snapshot.values
        )
        if snapshot.object_graph not in self._counted_object_graphs:
            self._counted_object_graphs.add(snapshot.object_graph)
            size += snapshot.object_graph.size
        self.reserve_memory(size)

    def _is_action_masked(self, output_index: int, action: int) -> bool:
        output = self.outputs[output_index]
        if output.available_actions is not None:
            return action not in output.available_actions
        mask = output.info_mask
        return mask is not None and len(mask) == len(self.calls.actions) and not mask[action]

    def _check_container_types(self, call: _EnvCall, error: Exception) -> None:
        """Restart if `error` is from C code, such as `heappush`, that rejected a placeholder."""
        unread = self.sandbox.unread
        variables = unread.write_only_variables

        def has_type_error(real_variables: list[Variable]) -> bool:
            with unread.substitute_containers(real_variables):
                _, other_error = self._enumerate_call(call)
            return isinstance(other_error, TypeError)

        if variables and isinstance(error, TypeError) and not has_type_error(variables):
            for variable in variables:
                if has_type_error([other for other in variables if other is not variable]):
                    promote_and_restart([variable], Role.STATE)
            promote_and_restart(variables, Role.STATE)

    def _check_error_is_from_env(self, call: _EnvCall, error: Exception) -> None:
        """Raise another exception if a traced number or a symbolic draw caused `error`."""
        counters = self.sandbox.counters
        if counters.variables:
            counters.is_tracing = False
            if not self._call_raises(call):
                promote_and_restart(counters.variables, Role.STATE)
        try:
            self._path_enumerator.check_symbolic_draws(call, _CallFailure(type(error), error))
        finally:
            counters.is_tracing = True

    def _format_step_error(
        self, error: Exception, output_index: int, snapshot_index: int, action: int, t: int
    ) -> str:
        message = f"step raised {error!r} for action {self.calls.actions[action]!r}"
        if all(
            self._call_raises(partial(self._run_step, snapshot_index, other_action, t))
            for other_action in self.get_actions(output_index)
        ):
            return message  # A mask would not help.
        if self.calls.action_masks:
            return f"{message}, which action_masks() allows"
        return f"{message}. If that action is not always available, add an action_masks() method"

    def _check_time_limits(self, call: _EnvCall, distribution: TransitionDistribution) -> None:
        """Raise `TimeLimitAffectsDynamics` unless each time limit only ends the episode."""
        expected = self._compute_output_marginal(distribution, force_done=True)
        for time_limit in self.calls.time_limits:
            time_limit.force_truncation = True
            try:
                truncated_distribution, error = self._enumerate_call(call)
            finally:
                time_limit.force_truncation = False
            actual = self._compute_output_marginal(truncated_distribution, force_done=False)
            if error or actual.keys() != expected.keys():
                raise TimeLimitAffectsDynamics
            if not all(math.isclose(actual[key], expected[key]) for key in expected):
                raise TimeLimitAffectsDynamics

    def _compute_output_marginal(
        self, distribution: TransitionDistribution, force_done: bool
    ) -> dict[Hashable, float]:
        """Return the distribution of (observation index, terminated, measures, reward, done)."""
        marginal: defaultdict[Hashable, float] = defaultdict(float)
        for (output_index, reward, snapshot_index), probability in distribution.items():
            output = self.outputs[output_index]
            is_done = force_done or snapshot_index == TERMINAL_SNAPSHOT
            key = output.observation_index, output.terminated, output.measures, reward, is_done
            marginal[key] += probability
        return marginal


def add_weighted_distribution(
    mixture: TransitionDistribution, distribution: TransitionDistribution, weight: float
) -> None:
    """Add `weight` times `distribution` to `mixture`, in place."""
    for transition, probability in distribution.items():
        mixture[transition] = mixture.get(transition, 0.0) + weight * probability


def _get_info_mask(info: object) -> tuple[Any, ...] | None:
    # `dict` comes first because the check against the abstract class is slow.
    mask = info.get("action_mask") if isinstance(info, (dict, Mapping)) else None
    if isinstance(mask, np.ndarray) and mask.ndim == 1:
        return tuple(mask.tolist())
    return tuple(mask) if isinstance(mask, list | tuple) and np.ndim(mask[:1]) == 1 else None


def _compute_min_successor_probability(
    distribution: Mapping[Transition | _CallFailure, float],
) -> float:
    """Return the smallest probability of any (output, next snapshot) pair, summed over rewards."""
    probabilities: defaultdict[tuple[int, int], float] = defaultdict(float)
    for result, probability in distribution.items():
        if not isinstance(result, _CallFailure):
            output_index, _, snapshot_index = result
            probabilities[output_index, snapshot_index] += probability
    return min(probabilities.values(), default=0.0)


def _check_reward_tail(distribution: TransitionDistribution) -> None:
    """Raise `ExplorationError` if the outcomes lost to underflow may affect the mean reward.

    They can do so only if the reward grows about as fast as the probability decays.
    """
    terms = [
        (probability, probability * abs(reward))
        for (_, reward, _), probability in distribution.items()
        if type(reward) is float
    ]
    tail_sum = sum(term for probability, term in terms if probability < _TAIL_PROBABILITY)
    if tail_sum > _MAX_TAIL_REWARD_FRACTION * sum(term for _, term in terms):
        raise ExplorationError(
            "the reward grows so fast in the tail of a random draw that its mean may be infinite. "
            "Cap the draw or the reward"
        )
