"""The Markov chain whose gain per step is a policy's gain, per step or per unit of time."""

from dataclasses import replace

from mdp_gym import Model, ModelError
from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats

from ..engine.average_reward.multichain import solve_average_reward
from ..engine.average_reward.renewal import restrict_to_reachable
from ..engine.average_reward.semi_markov import uniformize_mdp
from ..engine.core.options import Options
from ..engine.core.sparse_mdp import SparseMDP
from ..policies.induced_chain import build_induced_chain
from ..policies.tabular import TabularPolicy
from ..task import Task, compute_start_value


def get_durations(model: Model, duration: str | None) -> Floats | None:
    """Return the measure `duration` by outcome, or None if `duration` is None.

    Raises:
        ModelError: The measure is unknown or negative, or its mean is 0 for some action.
    """
    if duration is None:
        return None
    durations = model.get_measure(duration)
    is_instantaneous = model.compute_choice_means(durations) <= 0
    is_invalid = (durations < 0) | is_instantaneous[expand_offsets(model.outcome_offsets)]
    if is_invalid.any():
        outcome = is_invalid.argmax()
        states, actions = model.compute_outcome_sources()
        raise ModelError(
            f"duration={duration!r} must be nonnegative, with a positive mean for every action, "
            f"got {durations[outcome]:g} for action {model.actions[actions[outcome]]!r} in state "
            f"{model.states[states[outcome]]!r}"
        )
    return durations


def build_gain_chain(
    task: Task, policy: TabularPolicy, durations: Floats | None
) -> tuple[SparseMDP, float]:
    """Return the chain of `policy`, uniformized for `durations` by outcome, and its time step."""
    chain = build_induced_chain(task, policy)
    if durations is None:
        return chain, 1.0
    duration_task = task.with_rewards(durations)
    if task.invalid_action_reward is not None:
        # An invalid action terminates the episode, so its duration affects no gain.
        duration_task = replace(duration_task, invalid_action_reward=float(durations.max()))
    return uniformize_mdp(chain, build_induced_chain(duration_task, policy).mean_reward)


def compute_start_gain(
    task: Task, policy: TabularPolicy, durations: Floats | None, tolerance: float
) -> tuple[float, float]:
    """Return the gain of `policy` from the start distribution, and a bound on its error."""
    chain, _ = build_gain_chain(task, policy, durations)
    reachable_chain = restrict_to_reachable(chain, task.build_start_mask())
    result = solve_average_reward(reachable_chain, Options(tolerance=tolerance))
    return compute_start_value(task.model, result.gain) + 0.0, result.error_bound
