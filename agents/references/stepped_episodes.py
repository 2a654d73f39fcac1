"""Log the episodes of a policy through `env.step`, for an env with no transition table."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple, override

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import data_equivalence
from numpy.typing import ArrayLike

from mdp_gym.axes import Axis
from mdp_gym.envs.explored import get_index_labels
from mdp_gym.envs.space_mapping import estimate_byte_size
from mdp_gym.envs.wrapper_inspection import get_time_limit
from mdp_gym.introspection.env_preservation import preserve_env_state
from mdp_gym.utils.argument_checks import check_size
from mdp_gym.utils.type_aliases import Env, Floats

from ..policies.action_selectors import make_action_selector
from ..policies.adapters import FunctionPolicy, PredictorPolicy, parse_policy_output
from ..policies.base import ActionSelector, Policy, PolicyQuery
from ..policies.tabular import TabularPolicy
from ..simulation.rollout import DEFAULT_MAX_STEPS, is_in_terminal_state
from .episodes import Episodes, stack_elements

_MAX_BYTES = 4 * 10**9
_TRANSITION_BYTES = 400  # its Python objects, without the data of its observations


class _Transition(NamedTuple):
    observation: Any
    action: Any
    reward: float
    next_observation: Any
    terminated: bool
    truncated: bool
    probability: float = 1.0
    episode_id: int = 0


class _ProbabilityRecorder(Policy):
    """Forwards queries to a policy, and keeps the distribution that it last returned."""

    def __init__(self, policy: Policy, env: Env) -> None:
        self.uses_action_masks = policy.uses_action_masks
        self._policy = policy
        self._env = env
        self._probabilities: Floats | None = None

    @override
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        query = self._policy.make_query(is_sequential=is_sequential)

        def query_and_record(observation: Any, t: int, action_mask: ArrayLike | None) -> object:
            output = self._parse_output(query(observation, t, action_mask), observation)
            is_discrete = isinstance(self._env.action_space, Discrete)
            is_distribution = is_discrete and isinstance(output, np.ndarray)
            self._probabilities = output if is_distribution else None
            if isinstance(self._policy, FunctionPolicy) and not is_distribution:
                repeated = self._parse_output(query(observation, t, action_mask), observation)
                if not data_equivalence(output, repeated):
                    raise ValueError(
                        f"the policy returned different actions for observation {observation!r}, "
                        "so action_probs is unknown. Return the probability of each action"
                    )
            return output

        return query_and_record

    def get_probability(self, action: Any) -> float:
        """Return the probability of `action` in the last query."""
        if self._probabilities is None:
            return 1.0
        space = self._env.action_space
        assert isinstance(space, Discrete)
        return float(self._probabilities[action - space.start] / self._probabilities.sum())

    def _parse_output(self, output: object, observation: object) -> Any:
        space = self._env.action_space
        if type(output) is int or not isinstance(space, Discrete):
            return output
        return parse_policy_output(
            output,
            int(space.n),
            lambda: Axis("action", get_index_labels(self._env)[1]),
            lambda: observation,
        )


def has_known_probabilities(env: Env, policy: Policy) -> bool:
    """Return whether the probabilities of `policy` can be logged without a model of `env`."""
    if not isinstance(policy, TabularPolicy):
        return isinstance(policy, FunctionPolicy | PredictorPolicy)
    is_indexed_by_env = policy.labels is None and isinstance(env.action_space, Discrete)
    return is_indexed_by_env or not policy.rules.is_stochastic


def collect_stepped_episodes(
    env: Env, policy: Policy, episode_count: int, horizon: int | None, rng: np.random.Generator
) -> Episodes:
    """Run `episode_count` episodes of `policy` in `env`, and then restore the env's state."""
    limits = [horizon, get_time_limit(env) or policy.horizon]
    max_steps = min((limit for limit in limits if limit is not None), default=None)
    recorder = _ProbabilityRecorder(policy, env)
    is_deterministic_table = isinstance(policy, TabularPolicy) and not policy.rules.is_stochastic
    transitions: list[_Transition] = []
    with preserve_env_state(env) as env:
        select_action = make_action_selector(
            policy if is_deterministic_table else recorder, env, rng
        )
        seed = int(rng.integers(2**31))
        env.action_space.seed(seed + 1)  # The env itself may sample from its action space.
        for episode_id in range(episode_count):
            observation, _ = env.reset(seed=None if episode_id else seed)
            byte_size = _TRANSITION_BYTES + 3 * estimate_byte_size(observation)
            for transition in _iterate_transitions(env, observation, select_action, max_steps):
                probability = recorder.get_probability(transition.action)
                transitions.append(
                    transition._replace(probability=probability, episode_id=episode_id)
                )
                check_size("transitions", len(transitions), _MAX_BYTES // byte_size)
    return _stack_transitions(env, transitions)


def _iterate_transitions(
    env: Env, observation: Any, select_action: ActionSelector, max_steps: int | None
) -> Iterator[_Transition]:
    """Yield one episode from a reset `env`. Values are copied, since arrays may be reused."""
    if is_in_terminal_state(env):
        return
    observation = deepcopy(observation)
    reward = 0.0
    for t in range(max_steps or DEFAULT_MAX_STEPS):
        action = deepcopy(select_action(observation, t, reward))
        next_observation, raw_reward, terminated, truncated, _ = env.step(action)
        next_observation = deepcopy(next_observation)
        reward = float(raw_reward)
        truncated = (truncated or t + 1 == max_steps) and not terminated
        yield _Transition(observation, action, reward, next_observation, terminated, truncated)
        if terminated or truncated:
            return
        observation = next_observation
    raise ValueError(
        f"an episode did not terminate within {DEFAULT_MAX_STEPS:,} steps, and there is no time "
        "limit; pass horizon, the number of steps after which to truncate an episode"
    )


def _stack_transitions(env: Env, transitions: list[_Transition]) -> Episodes:
    def get_column(name: str) -> list[Any]:
        return [getattr(transition, name) for transition in transitions]

    return Episodes(
        observations=stack_elements(env.observation_space, get_column("observation")),
        actions=stack_elements(env.action_space, get_column("action")),
        rewards=np.array(get_column("reward"), dtype=float),
        next_observations=stack_elements(env.observation_space, get_column("next_observation")),
        terminated=np.array(get_column("terminated"), dtype=bool),
        truncated=np.array(get_column("truncated"), dtype=bool),
        action_probs=np.array(get_column("probability"), dtype=float),
        episode_ids=np.array(get_column("episode_id"), dtype=np.int64),
    )
