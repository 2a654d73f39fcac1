"""The dice game: an optimal stopping problem with one nonterminal state."""

from functools import partial

from ..envs.env import MDPEnv
from ..formats.transition_tables import from_transitions
from ..protocol import ModelBackedMDP
from ..utils.argument_checks import check_finite, check_fraction
from .registration import make_vector_env, register_env
lazy from ..envs.rendering import Canvas

QUIT = 0
STAY = 1
ACTIONS = ("quit", "stay")


class DiceGameMDP(ModelBackedMDP):
    """The dice game as an `MDP`, with states `"in"` and `"end"` and actions `"quit"` and `"stay"`.

    `DiceGameEnv` describes the dynamics.

    Args:
        quit_reward: Reward of `"quit"`.
        stay_reward: Reward of `"stay"`.
        end_prob: Probability that `"stay"` terminates the game.
        discount: Discount factor in [0, 1].

    Attributes:
        model: The same problem as a `Model`.

    Raises:
        ModelError: A reward is not finite, or `end_prob` or `discount` is not in [0, 1].

    Examples:
        >>> import mdp_gym
        >>> mdp_gym.DiceGameMDP().successors("in")[0]
        Step(action='quit', prob=1.0, reward=10.0, state='end')
    """

    def __init__(
        self,
        quit_reward: float = 10,
        stay_reward: float = 4,
        end_prob: float = 1 / 3,
        discount: float = 1.0,
    ) -> None:
        quit_reward = check_finite("quit_reward", quit_reward)
        stay_reward = check_finite("stay_reward", stay_reward)
        end_prob = check_fraction("end_prob", end_prob)
        rows = [
            ("in", "quit", "end", 1.0, quit_reward),
            ("in", "stay", "in", 1 - end_prob, stay_reward),
            ("in", "stay", "end", end_prob, stay_reward),
        ]
        super().__init__(from_transitions(rows, start="in", ends=["end"], discount=discount))


class DiceGameEnv(MDPEnv):
    """The dice game as a Gymnasium env, registered as `DiceGame-v0`.

    ## Description

    In each round the agent either quits, or stays and rolls a die that may end the game. With the
    default arguments, always staying is optimal and has the expected return 12.

    ## Action Space

    `Discrete(2)`:

    - 0, `"quit"`: move to `"end"`.
    - 1, `"stay"`: move to `"end"` with probability `end_prob`, and otherwise remain in `"in"`.

    ## Observation Space

    `Discrete(2)`: 0 is `"in"` and 1 is `"end"`.

    ## Rewards

    - Quit: `quit_reward`.
    - Stay: `stay_reward`, whether or not the game ends.

    ## Starting State

    `"in"`.

    ## Episode End

    - Termination: the agent reaches `"end"`.
    - Truncation: never, unless `max_episode_steps` is passed to `gym.make`.

    ## Information

    - `state`: `"in"` or `"end"`.
    - `action_mask`: an `int8` array with 1 for each available action.

    ## Arguments

    Args:
        quit_reward: Reward of quitting.
        stay_reward: Reward of staying.
        end_prob: Probability that staying terminates the game.
        discount: Discount factor in [0, 1] for planners and scores. `step` does not apply it.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: A reward is not finite, or `end_prob` or `discount` is not in [0, 1].
        ValueError: `render_mode` is not supported.

    Examples:
        >>> import gymnasium as gym
        >>> env = gym.make("mdp_gym:DiceGame-v0")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> info["state"], reward, terminated
        ('end', 10.0, True)

    ## References

    Stanford CS221, lecture on Markov decision processes.
    """

    def __init__(
        self,
        quit_reward: float = 10,
        stay_reward: float = 4,
        end_prob: float = 1 / 3,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        problem = DiceGameMDP(quit_reward, stay_reward, end_prob, discount)
        super().__init__(problem, render_mode=render_mode)

    def _is_in_game(self) -> bool:
        return self._get_state() == 0

    def _format_state(self) -> str:
        return "[in] end" if self._is_in_game() else "in [end]"

    def _draw_state(self, canvas: Canvas) -> None:
        is_in_game = self._is_in_game()
        canvas.draw_horizontal_line(0.35, 0.65, 0.6)
        canvas.draw_text(
            0.35, 0.6, " in ", font_size=18, box_style="circle,pad=0.6", highlight=is_in_game
        )
        canvas.draw_text(
            0.65, 0.6, "end", font_size=18, box_style="square,pad=0.7", highlight=not is_in_game
        )


make_vector = partial(make_vector_env, DiceGameEnv)
register_env("DiceGame-v0", DiceGameEnv)
