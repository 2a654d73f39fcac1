"""The volcano crossing: a small safe reward, or a large one beyond the lava."""

from functools import partial

from ..utils.argument_checks import check_finite
from .grid_world import GridWorldEnv
from .registration import make_vector_env, register_env


class VolcanoCrossingEnv(GridWorldEnv):
    """The volcano crossing, registered as `mdp_gym/VolcanoCrossing-v0`.

    ## Description

    On a 3 x 4 grid, a dull view (`V`) lies next to the start, and a scenic one (`G`) beyond the
    lava (`X`). As `slip_prob` grows, the optimal policy switches to the dull view.

    ## Action Space

    `Discrete(4)`: `"up"`, `"right"`, `"down"` and `"left"`.

    ## Observation Space

    `Discrete(12)`: `4 * row + column`.

    ## Rewards

    `step_reward` for every step, plus the reward of the lava or the view on entering it.

    ## Starting State

    Row 1, column 0.

    ## Episode End

    Termination in the lava or at either view.

    ## Arguments

    Args:
        slip_prob: Probability that the direction is uniformly random.
        lava_reward: Reward of the lava.
        scenic_reward: Reward of the scenic view.
        dull_reward: Reward of the dull view.
        step_reward: Reward of every step.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Stanford CS221, lecture on Markov decision processes.
    """

    def __init__(
        self,
        slip_prob: float = 0.1,
        *,
        lava_reward: float = -50.0,
        scenic_reward: float = 20.0,
        dull_reward: float = 2.0,
        step_reward: float = 0.0,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        terminal_rewards = {
            "X": check_finite("lava_reward", lava_reward),
            "G": check_finite("scenic_reward", scenic_reward),
            "V": check_finite("dull_reward", dull_reward),
        }
        super().__init__(
            ["..XG", "S.X.", "V..."],
            terminal_rewards=terminal_rewards,
            step_reward=step_reward,
            slip_prob=slip_prob,
            slip="uniform",
            discount=discount,
            render_mode=render_mode,
        )


make_vector = partial(make_vector_env, VolcanoCrossingEnv)
register_env("mdp_gym/VolcanoCrossing-v0", VolcanoCrossingEnv)
