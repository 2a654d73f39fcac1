"""Model estimation and planning of the episodic learners.

Posterior sampling (Osband, Russo and Van Roy 2013) plans in a model sampled from its posterior.
UCBVI (Azar, Osband and Munos 2017) plans in the empirical model with an exploration bonus.
Both estimate the location and scale of the rewards, so that their behavior does not depend on the
unit. docs/learners.md lists the differences from the papers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.jit.decorators import inline_function, outlined_function, shared_function
from ..engine.jit.intrinsics import Index, to_signed, to_unsigned
from ..engine.jit.kernel import kernel
from .update_rules import NO_ACTION, TERMINAL, LearnerState

# The rewards seen so far do not bound the others, so an unexplored pair is valued above all known
# ones, as in R-max (Brafman and Tennenholtz 2002). After k plans, a pair of typical reward needs
# this many times ln k visits. An outcome of probability p is then missed with probability k^(-3p).
_VISITS_PER_LOG_PLAN = 3.0
# Stick-breaking is truncated at this many atoms, or when less than this probability remains.
_MAX_ATOM_COUNT = 24
_MIN_REMAINING_PROBABILITY = 1e-3

_SUMMARY_DTYPE = np.dtype(
    [
        ("known_state_count", np.int64),  # Number of states in use.
        ("visited_state_count", np.int64),
        ("plan_count", np.int64),
        ("plan_step", np.int64),  # Number of steps taken since the plan began.
        ("plan_length", np.int64),
        ("episode_step", np.int64),
        ("max_episode_length", np.int64),
        ("max_reward", np.float64),  # The largest observed reward.
        ("has_terminated", np.bool_),  # Whether any observed transition terminated.
        ("has_continued", np.bool_),  # Whether any did not.
    ],
    align=True,
)


class PlannerSettings(NamedTuple):
    """The hyperparameters of an episodic learner.

    Attributes:
        horizon: The maximum number of steps in a plan.
        is_horizon_adaptive: Whether a plan is also limited to twice the longest observed episode.
        plans_to_time_limit: Whether `horizon` is the env's time limit.
        samples_posterior: Whether to plan by posterior sampling rather than with a bonus.
        bonus_scale: Multiplier of the exploration bonus.
        max_reward: The user's upper bound on a reward, or -inf if there is none.
    """

    horizon: int
    is_horizon_adaptive: bool = False
    plans_to_time_limit: bool = False
    samples_posterior: bool = False
    bonus_scale: float = 0.0
    max_reward: float = -math.inf


class PlannerState(NamedTuple):
    """The statistics, model and plan of an episodic learner, in a form for compiled code.

    Each state-action pair stores its next states in *slots*: first those that were observed, then
    those sampled from the prior.

    Attributes:
        visit_counts: Number of observed transitions by state and action.
        mean_rewards: Mean of the observed rewards by state and action.
        squared_deviations: Sum of their squared deviations from that mean.
        visited_states: The states in which an action was taken, in order of the first.
        observed_slot_counts: Number of distinct observed next states by state and action.
        next_states: Next state, or `TERMINAL`, by state, action and slot.
        transition_counts: Number of observations by state, action and slot.
        model_rewards: Mean reward in the planning model by state and action.
        model_probabilities: Probability in the planning model by state, action and slot.
        model_slot_counts: Number of slots that the planning model uses by state and action.
        values: State values of two consecutive steps, at row `t % 2`. The last column is the one
            that `TERMINAL` indexes, and stays 0.
        planned_actions: The plan, by step and state. It holds `NO_ACTION` for an unplanned state.
        summary: The scalars that compiled code modifies, as one record of `_SUMMARY_DTYPE`.
        settings: The hyperparameters.
    """

    visit_counts: Floats
    mean_rewards: Floats
    squared_deviations: Floats
    visited_states: Indices
    observed_slot_counts: Indices
    next_states: Indices
    transition_counts: Floats
    model_rewards: Floats
    model_probabilities: Floats
    model_slot_counts: Indices
    values: Floats
    planned_actions: Indices
    summary: NDArray[np.void]
    settings: PlannerSettings


class _Optimism(NamedTuple):
    """The assumptions of one plan about the rewards that have not been observed.

    Attributes:
        max_reward: The largest known reward.
        reward_scale: The typical difference between `max_reward` and a pair's mean reward.
        exploration_budget: The loss of reward, relative to `max_reward`, to spend on each pair.
        unexplored_bonus: The value of an unexplored pair in excess of the largest known return.
    """

    max_reward: float
    reward_scale: float
    exploration_budget: float
    unexplored_bonus: float


def create_planner_state(
    settings: PlannerSettings, *, state_count: int, action_count: int, slot_capacity: int
) -> PlannerState:
    """Allocate an empty `PlannerState` for `slot_capacity` observed next states per pair."""
    pair_shape = (state_count, action_count)
    model_shape = (state_count, action_count, slot_capacity + _MAX_ATOM_COUNT)
    entry_count = state_count * settings.horizon + 3 * math.prod(model_shape)  # Three have slots.
    check_size("entries in a learner's model and plan", entry_count, MAX_TABLE_CELLS)
    return PlannerState(
        visit_counts=np.zeros(pair_shape),
        mean_rewards=np.zeros(pair_shape),
        squared_deviations=np.zeros(pair_shape),
        visited_states=np.zeros(state_count, dtype=np.int32),
        observed_slot_counts=np.zeros(pair_shape, dtype=np.int64),
        next_states=np.zeros(model_shape, dtype=np.int32),
        transition_counts=np.zeros((state_count, action_count, slot_capacity)),
        model_rewards=np.zeros(pair_shape),
        model_probabilities=np.zeros(model_shape),
        model_slot_counts=np.zeros(pair_shape, dtype=np.int64),
        values=np.zeros((2, state_count + 1)),
        planned_actions=np.full((settings.horizon, state_count), NO_ACTION, dtype=np.int32),
        summary=np.zeros(1, dtype=_SUMMARY_DTYPE),
        settings=settings,
    )


def grow_planner_state(planner: PlannerState, state_count: int, slot_capacity: int) -> PlannerState:
    """Return a copy of `planner` enlarged to `state_count` and `slot_capacity`."""
    grown = create_planner_state(
        planner.settings,
        state_count=state_count,
        action_count=planner.visit_counts.shape[1],
        slot_capacity=slot_capacity,
    )
    for source, destination in zip(planner, grown, strict=True):
        if isinstance(source, np.ndarray) and isinstance(destination, np.ndarray):
            destination[tuple(map(slice, source.shape))] = source
    return grown


@shared_function
def record_transition(
    planner: PlannerState,
    state: Index,
    action: Index,
    reward: float,
    next_state: Index,
    terminated: bool,
) -> bool:
    """Count a transition and advance the plan. Return whether the pair has no free slot left."""
    target = TERMINAL if terminated else to_signed(next_state)
    slot_count = planner.observed_slot_counts[state, action]
    if slot_count == 0:
        _record_state_visit(planner, state)
    slot = 0
    while slot < slot_count and planner.next_states[state, action, slot] != target:
        slot += 1
    if slot == slot_count:
        planner.next_states[state, action, slot] = target
        planner.observed_slot_counts[state, action] += 1
    planner.transition_counts[state, action, slot] += 1
    planner.visit_counts[state, action] += 1
    # Welford's update is accurate for rewards with a large common offset.
    deviation = reward - planner.mean_rewards[state, action]
    planner.mean_rewards[state, action] += deviation / planner.visit_counts[state, action]
    new_deviation = reward - planner.mean_rewards[state, action]
    planner.squared_deviations[state, action] += deviation * new_deviation
    _update_summary(planner, reward, terminated)
    return bool(planner.observed_slot_counts[state, action] == planner.transition_counts.shape[2])


@shared_function
def _record_state_visit(planner: PlannerState, state: Index) -> None:
    """Append `state` to `visited_states`, unless one of its pairs has been visited."""
    for action in range(planner.visit_counts.shape[1]):
        if planner.visit_counts[state, action] > 0:
            return
    summary = planner.summary[0]
    planner.visited_states[summary["visited_state_count"]] = state
    summary["visited_state_count"] += 1


@shared_function
def _update_summary(planner: PlannerState, reward: float, terminated: bool) -> None:
    summary = planner.summary[0]
    if summary["max_episode_length"] == 0 or reward > summary["max_reward"]:
        summary["max_reward"] = reward
    summary["episode_step"] += 1
    summary["max_episode_length"] = max(summary["max_episode_length"], summary["episode_step"])
    summary["plan_step"] += 1
    if summary["plan_step"] >= summary["plan_length"]:
        summary["plan_step"] = 0
    if terminated:
        summary["has_terminated"] = True
        end_episode(planner)
    else:
        summary["has_continued"] = True


@shared_function
def end_episode(planner: PlannerState) -> None:
    """Discard the current plan, and restart the count of the episode's steps."""
    summary = planner.summary[0]
    summary["plan_step"] = 0
    summary["episode_step"] = 0


@shared_function
def get_planned_action(planner: PlannerState, learner: LearnerState, state: Index) -> int:
    """Return the plan's action for `state`.

    Without a time limit, every step uses the first decision rule (a receding horizon). Discount 1
    is an exception, because a receding horizon could then postpone the goal forever.
    """
    is_time_dependent = planner.settings.plans_to_time_limit or learner.discount == 1
    t = planner.summary[0]["plan_step"] if is_time_dependent else 0
    action: int = planner.planned_actions[t, state]
    return action


@shared_function
def needs_new_plan(planner: PlannerState, learner: LearnerState, state: Index) -> bool:
    """Return whether the plan is finished, or was made before `state` or its mask was known."""
    action = get_planned_action(planner, learner, state)
    return bool(
        planner.summary[0]["plan_step"] == 0
        or action == NO_ACTION
        or learner.q_values[state, action] == -np.inf
    )


@outlined_function
def update_plan(planner: PlannerState, learner: LearnerState, rng: np.random.Generator) -> None:
    """Sample or estimate the planning model, and solve it by backward induction."""
    summary = planner.summary[0]
    settings = planner.settings
    state_count = to_unsigned(summary["known_state_count"])
    action_count = to_unsigned(learner.q_values.shape[1])
    max_episode_length = max(to_signed(summary["max_episode_length"]), 1)
    plan_length = settings.horizon
    if settings.is_horizon_adaptive:  # The factor of 2 lets longer episodes be discovered.
        plan_length = min(plan_length, 2 * max_episode_length)
    summary["plan_length"] = plan_length
    summary["plan_count"] += 1
    optimism = _estimate_optimism(planner, min(plan_length, max_episode_length))
    for state in range(state_count):
        for action in range(action_count):
            if settings.samples_posterior:
                _sample_reward(planner, state, action, optimism, rng)
                if not _is_unexplored(planner, state, action, optimism):
                    _sample_transitions(planner, state, action, rng)
            else:
                _estimate_model(planner, state, action)
        planner.values[0, state] = 0.0
        planner.values[1, state] = 0.0
    max_return = 0.0  # An upper bound on the return of the remaining steps, with known rewards.
    for t in range(plan_length - 1, -1, -1):
        if not summary["has_terminated"] or plan_length - t <= max_episode_length:
            max_return = optimism.max_reward + learner.discount * max_return
        max_value = np.inf if settings.samples_posterior else max_return + optimism.unexplored_bonus
        next_values = planner.values[1 - t % 2]
        for state in range(state_count):
            value = -np.inf
            for action in range(action_count):
                if learner.q_values[state, action] > -np.inf:
                    q_value = _compute_q_value(
                        planner, state, action, next_values, learner.discount, max_return, optimism
                    )
                    if q_value > value:
                        value = q_value
                        planner.planned_actions[t, state] = action
            planner.values[t % 2, state] = min(value, max_value)


@kernel
def run_planner(planner: PlannerState, learner: LearnerState, rng: np.random.Generator) -> None:
    """Run `update_plan` as a kernel, for callers in Python."""
    update_plan(planner, learner, rng)


@inline_function
def _estimate_optimism(planner: PlannerState, episode_length: int) -> _Optimism:
    """Estimate the location and scale of the rewards from the pairs that have been visited."""
    summary = planner.summary[0]
    max_reward = max(float(summary["max_reward"]), planner.settings.max_reward)
    if summary["has_terminated"] and summary["has_continued"]:
        max_reward = max(max_reward, 0.0)  # Terminating early gives 0 for each remaining step.
    log_sum = 0.0
    pair_count = 0
    for index in range(to_signed(summary["visited_state_count"])):
        state = planner.visited_states[index]
        for action in range(planner.visit_counts.shape[1]):
            difference = max_reward - planner.mean_rewards[state, action]
            if planner.visit_counts[state, action] > 0 and difference > 0:
                log_sum += math.log(difference)
                pair_count += 1
    if pair_count:  # A few large penalties would dominate an arithmetic mean.
        reward_scale = math.exp(log_sum / pair_count)
    else:  # All rewards are equal, so any scale that rounding preserves gives the same plan.
        reward_scale = abs(max_reward) if max_reward != 0 else 1.0
    if planner.settings.max_reward > -np.inf:
        return _Optimism(max_reward, reward_scale, 0.0, 0.0)
    budget = _VISITS_PER_LOG_PLAN * math.log(summary["plan_count"]) * reward_scale
    return _Optimism(max_reward, reward_scale, budget, episode_length * reward_scale)


@inline_function
def _is_unexplored(planner: PlannerState, state: Index, action: Index, optimism: _Optimism) -> bool:
    """Return whether the pair's visits have not yet spent the exploration budget."""
    loss = max(optimism.max_reward - planner.mean_rewards[state, action], optimism.reward_scale)
    return bool(planner.visit_counts[state, action] * loss <= optimism.exploration_budget)


@inline_function
def _compute_q_value(
    planner: PlannerState,
    state: Index,
    action: Index,
    next_values: Floats,
    discount: float,
    max_return: float,
    optimism: _Optimism,
) -> float:
    """Return the Q value in the planning model, including the exploration bonus of UCBVI."""
    samples_posterior = planner.settings.samples_posterior
    reward = float(planner.model_rewards[state, action])
    visit_count = float(planner.visit_counts[state, action])
    if _is_unexplored(planner, state, action, optimism):
        if samples_posterior:  # The sampled reward breaks ties.
            return max_return + optimism.unexplored_bonus + (reward - optimism.max_reward)
        return np.inf if visit_count == 0 else max_return + 2 * optimism.unexplored_bonus
    # Moments about one of the values avoid cancellation.
    reference = float(next_values[planner.next_states[state, action, 0]])
    mean = 0.0
    second_moment = 0.0
    for slot in range(to_unsigned(planner.model_slot_counts[state, action])):
        difference = next_values[planner.next_states[state, action, slot]] - reference
        probability = planner.model_probabilities[state, action, slot]
        mean += probability * difference
        second_moment += probability * difference * difference
    q_value: float = reward + discount * (reference + mean)
    if samples_posterior:
        return q_value
    reward_variance = float(planner.squared_deviations[state, action]) / visit_count
    variance = reward_variance + discount * discount * max(second_moment - mean * mean, 0.0)
    # The variance term and the range term of Bernstein's inequality.
    bonus = math.sqrt(variance / visit_count) + max(max_return - q_value, 0.0) / visit_count
    return float(q_value + planner.settings.bonus_scale * bonus)


@inline_function
def _estimate_model(planner: PlannerState, state: Index, action: Index) -> None:
    """Set the pair's planning model to its maximum-likelihood estimate."""
    visit_count = planner.visit_counts[state, action]
    planner.model_rewards[state, action] = planner.mean_rewards[state, action]
    planner.model_slot_counts[state, action] = planner.observed_slot_counts[state, action]
    for slot in range(planner.observed_slot_counts[state, action]):
        transition_count = planner.transition_counts[state, action, slot]
        planner.model_probabilities[state, action, slot] = transition_count / visit_count


@inline_function
def _sample_reward(
    planner: PlannerState,
    state: Index,
    action: Index,
    optimism: _Optimism,
    rng: np.random.Generator,
) -> None:
    """Sample the pair's mean reward from a normal-gamma posterior.

    The prior counts as one observation of `optimism.max_reward`.
    """
    visit_count = float(planner.visit_counts[state, action])
    weight = 1 + visit_count
    difference = float(planner.mean_rewards[state, action]) - optimism.max_reward
    mean = optimism.max_reward + difference * visit_count / weight
    squared_deviations = float(planner.squared_deviations[state, action])
    squared_deviations += difference * difference * visit_count / weight
    rate = optimism.reward_scale * optimism.reward_scale + squared_deviations / 2
    variance = rate / rng.standard_gamma((1 + weight) / 2) / weight
    planner.model_rewards[state, action] = mean + math.sqrt(variance) * rng.standard_normal()


@inline_function
def _sample_transitions(
    planner: PlannerState, state: Index, action: Index, rng: np.random.Generator
) -> None:
    """Sample the pair's transition probabilities from a Dirichlet posterior.

    The prior has total weight 1, uniform over the visited states, if any transition has continued,
    and `TERMINAL`, if any has terminated. Its component is sampled by stick-breaking (Sethuraman
    1994), which keeps the result sparse.
    """
    summary = planner.summary[0]
    state_count = to_signed(summary["visited_state_count"]) if summary["has_continued"] else 0
    support_size = state_count + int(summary["has_terminated"])
    probabilities = planner.model_probabilities[state, action]
    observed_count = to_signed(planner.observed_slot_counts[state, action])
    prior_weight = rng.standard_exponential()
    total_weight = prior_weight
    for slot in range(observed_count):
        probabilities[slot] = rng.standard_gamma(planner.transition_counts[state, action, slot])
        total_weight += probabilities[slot]
    for slot in range(observed_count):
        probabilities[slot] /= total_weight
    remaining = prior_weight / total_weight
    slot = observed_count
    while remaining > 0:
        is_last_atom = (
            remaining < _MIN_REMAINING_PROBABILITY or slot == observed_count + _MAX_ATOM_COUNT - 1
        )
        probabilities[slot] = remaining if is_last_atom else remaining * rng.random()
        remaining -= probabilities[slot]
        index = int(rng.random() * support_size)
        next_state = planner.visited_states[index] if index < state_count else TERMINAL
        planner.next_states[state, action, slot] = next_state
        slot += 1
    planner.model_slot_counts[state, action] = slot
