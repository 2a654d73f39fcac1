"""Inventory control with random demand and lost sales."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..utils.argument_checks import (
    MAX_OUTCOMES,
    SUM_TOLERANCE,
    ModelError,
    check_count,
    check_finite,
    check_fraction,
    check_size,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class InventoryEnv(LineEnv):
    """Single-product inventory control, registered as `mdp_gym/Inventory-v0`.

    ## Description

    Each step an order arrives immediately, and then a random demand is met from the stock. Unmet
    demand is lost.

    ## Action Space

    `Discrete(max_order + 1)`: the order quantity. An order is available if it fits within
    `capacity`.

    ## Observation Space

    `Discrete(capacity + 1)`: the stock before ordering.

    ## Rewards

    The revenue of the sales, minus the cost of the order and the cost of holding the stock after
    ordering.

    ## Starting State

    Stock 0.

    ## Episode End

    The task is continuing, and has no time limit.

    ## Arguments

    Args:
        capacity: The largest stock.
        max_order: The largest order. None means `capacity`, with which the model grows
            quadratically in `capacity`.
        demand_probs: The probabilities of the demands 0, 1, 2 and so on.
        price: Revenue per unit sold.
        fixed_cost: Cost of any nonzero order.
        unit_cost: Cost per unit ordered.
        holding_cost: Cost per unit held.
        invalid_action_reward: Reward of an unavailable action, which terminates the episode. If
            None, such an action raises `ModelError`.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Puterman (1994), *Markov Decision Processes*, section 3.2.
    """

    POSITION_NAME = "stock"

    def __init__(
        self,
        capacity: int = 3,
        *,
        max_order: int | None = None,
        demand_probs: Iterable[float] = (0.25, 0.5, 0.25),
        price: float = 8.0,
        fixed_cost: float = 4.0,
        unit_cost: float = 2.0,
        holding_cost: float = 1.0,
        invalid_action_reward: float | None = -100.0,
        discount: float = 0.9,
        render_mode: str | None = None,
    ) -> None:
        capacity = check_count("capacity", capacity)
        max_order = capacity if max_order is None else check_count("max_order", max_order)
        probabilities = np.array([check_fraction("each of demand_probs", p) for p in demand_probs])
        if abs(probabilities.sum() - 1) > SUM_TOLERANCE:
            raise ModelError(f"demand_probs must sum to 1, got {probabilities.sum():g}")
        outcome_count = capacity * max_order * len(probabilities)
        check_size("outcomes (capacity x max_order x demands)", outcome_count, MAX_OUTCOMES)
        price = check_finite("price", price)
        fixed_cost = check_finite("fixed_cost", fixed_cost)
        unit_cost = check_finite("unit_cost", unit_cost)
        holding_cost = check_finite("holding_cost", holding_cost)

        def step(state: Any, order: Indices, demand: Indices) -> tuple[object, ...]:
            stock = state.stock + order
            sales = np.minimum(stock, demand)
            cost = fixed_cost * (order > 0) + unit_cost * order + holding_cost * stock
            probability = probabilities[demand] * (stock <= capacity)
            return (stock - sales,), probability, price * sales - cost

        model = from_function(
            step,
            states={"stock": range(capacity + 1)},
            actions=range(max_order + 1),
            events=range(len(probabilities)),
            start=0,
            discount=discount,
        )
        super().__init__(
            model, invalid_action_reward=invalid_action_reward, render_mode=render_mode
        )


make_vector = partial(make_vector_env, InventoryEnv)
register_env("mdp_gym/Inventory-v0", InventoryEnv)
