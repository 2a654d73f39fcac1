"""Baselines with directed exploration, which plan before each episode."""

import math
from typing import Any, override

import numpy as np

from mdp_gym.envs.wrapper_inspection import get_time_limit
from mdp_gym.introspection.sb3_adapter import to_single_env
from mdp_gym.utils.argument_checks import check_count, check_finite
from mdp_gym.utils.type_aliases import Env, Floats

from ..planning.planners import solve
from ..policies.adapters import PolicyLike
from ..policies.tabular import TabularPolicy
from . import episodic_kernels
from .baseline import Baseline
from .empirical_model import TransitionCounts
from .episodic_kernels import PlannerSettings

_MAX_DEFAULT_HORIZON = 100  # For an env with no time limit.
_INITIAL_SLOT_CAPACITY = 4  # Distinct next states per state-action pair. It grows on demand.


class EpisodicBaseline(Baseline):
    """Base class of the learners that compute a finite-horizon plan and then follow it.

    Of the base class's Q table, only the record of unavailable actions is used.
    """

    def __init__(
        self,
        env: Env,
        seed: int | None,
        *,
        horizon: int | None,
        discount: float | None,
        samples_posterior: bool,
        bonus_scale: float = 0.0,
        max_reward: float = -math.inf,
    ) -> None:
        super().__init__(env, seed, discount=discount)
        time_limit = get_time_limit(to_single_env(env))
        is_horizon_adaptive = horizon is None and time_limit is None
        if horizon is None:
            horizon = time_limit or _MAX_DEFAULT_HORIZON
        horizon = min(check_count("horizon", horizon), time_limit or horizon)
        settings = PlannerSettings(
            horizon=horizon,
            is_horizon_adaptive=is_horizon_adaptive,
            plans_to_time_limit=horizon == time_limit,
            samples_posterior=samples_posterior,
            bonus_scale=bonus_scale,
            max_reward=max_reward,
        )
        state_count, action_count = self.learner_state.q_values.shape
        self.planner_state = episodic_kernels.create_planner_state(
            settings,
            state_count=state_count,
            action_count=action_count,
            slot_capacity=_INITIAL_SLOT_CAPACITY,
        )
        self.planner_state.summary["known_state_count"] = self._row_count

    @property
    @override
    def policy(self) -> PolicyLike:
        """The optimal policy of the empirical model.

        It is time-dependent if the learner plans to the env's time limit, observations are indices,
        and the action masks are known in advance. Otherwise it is greedy in `q_table`.
        """
        settings = self.planner_state.settings
        if not (settings.plans_to_time_limit and self._is_tabular):
            return super().policy
        model = self._count_transitions().build_model(self.learner_state)
        actions = solve(model, horizon=settings.horizon).policy.table[:, :-1]
        return TabularPolicy(actions, timed=True, labels=self._table_labels)

    @override
    def set_objective(self, discount: float, *, is_average: bool) -> None:
        super().set_objective(discount, is_average=is_average)
        if is_average:
            settings = self.planner_state.settings._replace(plans_to_time_limit=False)
            self.planner_state = self.planner_state._replace(settings=settings)

    @override
    def run_deferred_updates(self) -> None:
        """Enlarge the planner's arrays if they have no capacity for another state or next state."""
        planner = self.planner_state
        state_capacity, _, slot_capacity = planner.transition_counts.shape
        state_count = len(self.learner_state.q_values)
        if planner.observed_slot_counts.max() == slot_capacity:
            slot_capacity *= 2
        elif state_count == state_capacity:
            return
        self.planner_state = episodic_kernels.grow_planner_state(
            planner, state_count, slot_capacity
        )

    @override
    def _update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        are_slots_full = episodic_kernels.record_transition(
            self.planner_state, state, action, reward, next_state, terminated
        )
        if are_slots_full:
            self.run_deferred_updates()

    @override
    def _select_action(self, state: int) -> int:
        planner = self.planner_state
        learner = self.learner_state
        if episodic_kernels.needs_new_plan(planner, learner, state):
            episodic_kernels.run_planner(planner, learner, self.rng)
        return episodic_kernels.get_planned_action(planner, learner, state)

    @override
    def _compute_q_table(self) -> Floats:
        """Return the optimal Q values of the empirical model, with no time limit and no bonus."""
        return self._count_transitions().compute_q_table(self.learner_state)[: self._row_count]

    @override
    def _finish_episode(self) -> None:
        episodic_kernels.end_episode(self.planner_state)

    @override
    def _add_row(self, row: int, observation: Any) -> None:
        super()._add_row(row, observation)
        self.planner_state.summary["known_state_count"] = row + 1
        if row == len(self.planner_state.visit_counts):
            self.run_deferred_updates()

    def _count_transitions(self) -> TransitionCounts:
        planner = self.planner_state
        states, actions, slots = np.nonzero(planner.transition_counts)
        counts = planner.transition_counts[states, actions, slots]
        return TransitionCounts(
            states=states,
            actions=actions,
            next_states=planner.next_states[states, actions, slots],
            counts=counts,
            reward_sums=counts * planner.mean_rewards[states, actions],
        )


class PosteriorSampling(EpisodicBaseline):
    """Posterior sampling for reinforcement learning (Osband, Russo and Van Roy 2013).

    Before each episode, it samples a model from a Dirichlet and normal-gamma posterior, and then
    follows the optimal policy of that model. The prior is scaled to the observed rewards.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        horizon: Number of steps to plan, capped at the env's time limit. None uses the time limit
            or, if there is none, twice the longest episode so far, up to 100.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ValueError: An argument is out of range, or the model would exceed the memory limit.
    """

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        super().__init__(env, seed, horizon=horizon, discount=discount, samples_posterior=True)


class UCBVI(EpisodicBaseline):
    """Upper confidence bound value iteration (Azar, Osband and Munos 2017).

    Before each episode, it solves the empirical model with a Bernstein exploration bonus, which
    decreases with the visit count of a state-action pair.

    Args:
        env: The env to learn. Its action space must be finite.
        seed: Seed of the learner's random generator.
        bonus_scale: Nonnegative multiplier of the exploration bonus.
        max_reward: Upper bound on the reward of a step. A larger observed reward raises it. None
            uses the largest observed reward, and explores for larger ones.
        horizon: Number of steps to plan, capped at the env's time limit. None uses the time limit
            or, if there is none, twice the longest episode so far, up to 100.
        discount: Discount factor in [0, 1]. None uses the one that `learning_curve` scores with or,
            outside `learning_curve`, the env's.

    Raises:
        ValueError: An argument is out of range, or the model would exceed the memory limit.
    """

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        bonus_scale: float = 1.0,
        max_reward: float | None = None,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        if check_finite("bonus_scale", bonus_scale) < 0:
            raise ValueError(f"bonus_scale must be >= 0, got {bonus_scale}")
        super().__init__(
            env,
            seed,
            horizon=horizon,
            discount=discount,
            samples_posterior=False,
            bonus_scale=float(bonus_scale),
            max_reward=-math.inf if max_reward is None else check_finite("max_reward", max_reward),
        )
