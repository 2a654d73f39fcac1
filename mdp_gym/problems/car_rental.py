"""Jack's car rental: move cars overnight between two sites with Poisson demand."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import gammaln, pdtrc, xlogy

from ..envs.env import MDPEnv
from ..utils.argument_checks import (
    MAX_OUTCOMES,
    ModelError,
    check_count,
    check_finite,
    check_size,
)
from ..utils.type_aliases import Floats, Indices
from .registration import make_vector_env, register_env
lazy from ..builders.step_functions import from_function
lazy from ..envs.rendering import Canvas


class CarRentalEnv(MDPEnv):
    """Jack's car rental, registered as `mdp_gym/CarRental-v0`.

    ## Description

    Each night, cars are moved between two sites. Each day, cars are rented and then returned, in
    Poisson numbers. Requests beyond a site's stock are lost, and cars beyond `capacity` leave the
    system.

    ## Action Space

    `Discrete(2 * max_move + 1)`. Action `a` moves `a - max_move` cars from the first site to the
    second. It is available if the source site has those cars.

    ## Observation Space

    `Discrete((capacity + 1) ** 2)`: `first * (capacity + 1) + second`, the cars at each site.

    ## Rewards

    The day's expected rental income, minus the cost of the move.

    ## Starting State

    Each site has `capacity // 2` cars.

    ## Episode End

    The task is continuing, and has no time limit.

    ## Arguments

    Args:
        capacity: The largest number of cars at a site. The model grows with its fourth power.
        max_move: The largest number of cars that can be moved.
        mean_requests: The mean daily requests at each of the two sites.
        mean_returns: The mean daily returns at each of the two sites.
        rental_reward: Income per rental.
        move_cost: Cost per car moved.
        invalid_action_reward: Reward of an unavailable action, which terminates the episode. If
            None, such an action raises `ModelError`.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Sutton and Barto (2018), *Reinforcement Learning: An Introduction*, second edition, example 4.2.
    """

    def __init__(
        self,
        capacity: int = 20,
        *,
        max_move: int = 5,
        mean_requests: Sequence[float] = (3.0, 4.0),
        mean_returns: Sequence[float] = (3.0, 2.0),
        rental_reward: float = 10.0,
        move_cost: float = 2.0,
        invalid_action_reward: float | None = -100.0,
        discount: float = 0.9,
        render_mode: str | None = None,
    ) -> None:
        self._capacity = check_count("capacity", capacity)
        moves = range(-check_count("max_move", max_move, minimum=0), max_move + 1)
        counts = range(capacity + 1)
        outcome_count = len(counts) ** 4 * len(moves)
        check_size("outcomes (capacity^4 x moves)", outcome_count, MAX_OUTCOMES)
        rental_reward = check_finite("rental_reward", rental_reward)
        move_cost = check_finite("move_cost", move_cost)
        (first_matrix, first_rentals), (second_matrix, second_rentals) = map(
            partial(_build_site, capacity),
            _parse_means("mean_requests", mean_requests),
            _parse_means("mean_returns", mean_returns),
            strict=True,
        )

        def step(state: Any, move: Indices, next_state: Indices) -> tuple[object, ...]:
            is_available = (-state.second <= move) & (move <= state.first)
            first = np.clip(state.first - move, 0, capacity)
            second = np.clip(state.second + move, 0, capacity)
            next_first, next_second = np.divmod(next_state, len(counts))
            probability = first_matrix[first, next_first] * second_matrix[second, next_second]
            income = rental_reward * (first_rentals[first] + second_rentals[second])
            reward = income - move_cost * np.abs(move)
            return (next_first, next_second), probability * is_available, reward

        model = from_function(
            step,
            states={"first": counts, "second": counts},
            actions=moves,
            events=range(len(counts) ** 2),
            start=(capacity // 2, capacity // 2),
            discount=discount,
        )
        super().__init__(
            model, invalid_action_reward=invalid_action_reward, render_mode=render_mode
        )

    def _format_state(self) -> str:
        first, second = divmod(self._get_state(), self._capacity + 1)
        return f"first site {first}, second site {second}"

    def _draw_state(self, canvas: Canvas) -> None:
        first, second = divmod(self._get_state(), self._capacity + 1)
        canvas.draw_gauge(0.75, f"first site: {first}", first / self._capacity)
        canvas.draw_gauge(0.45, f"second site: {second}", second / self._capacity)


def _parse_means(name: str, means: Sequence[float]) -> list[float]:
    if np.shape(means) != (2,) or min(check_finite(name, mean) for mean in means) < 0:
        raise ModelError(f"{name} must be two nonnegative numbers, got {means!r}")
    return list(means)


def _build_site(capacity: int, mean_requests: float, mean_returns: float) -> tuple[Floats, Floats]:
    """Return one site's daily transition matrix, and its expected rentals for each car count."""
    after_rentals = np.zeros((capacity + 1, capacity + 1))
    after_returns = np.zeros_like(after_rentals)
    for count in range(capacity + 1):
        after_rentals[count, count::-1] = _compute_capped_poisson(mean_requests, count)
        after_returns[count, count:] = _compute_capped_poisson(mean_returns, capacity - count)
    counts = np.arange(capacity + 1)
    return after_rentals @ after_returns, counts - after_rentals @ counts


def _compute_capped_poisson(mean: float, maximum: int) -> Floats:
    """Return the probabilities of `min(X, maximum)` for a Poisson variable X."""
    counts = np.arange(maximum)
    probabilities = np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))
    return np.append(probabilities, pdtrc(maximum - 1, mean) if maximum else 1.0)


make_vector = partial(make_vector_env, CarRentalEnv)
register_env("mdp_gym/CarRental-v0", CarRentalEnv)
