"""A compact equivalent of Gymnasium's Blackjack, which stores only the value of each hand.

The original stores the cards in the order dealt, which gives millions of states. The compact env
is explored instead, and the resulting model is verified against the original.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, NoReturn

import gymnasium as gym
lazy from gymnasium.envs.toy_text import blackjack

from ..envs.wrapper_inspection import is_defined_in_package
from ..utils.type_aliases import Env
from .exceptions import NotEnumerableError

type _Hand = tuple[int, bool]  # The total, and whether it counts an ace as 11.
type _Observation = tuple[int, int, int]

_EMPTY_HAND = (0, False)
# The dealer's score is a total from 17 to 21, or one of these.
_BUST_SCORE = 0
_NATURAL_SCORE = 22

# The methods and the module's functions that implement the rules.
_RULE_METHODS = ("reset", "step", "_get_obs")
_SCORING_FUNCTIONS = ("cmp", "usable_ace", "sum_hand", "is_bust", "score", "is_natural")
_RULE_FUNCTIONS = ("draw_card", "draw_hand", *_SCORING_FUNCTIONS)
_STANDARD_CARD_VALUES = set(range(1, 11))


def patch_blackjack(base_env: Env, exit_stack: ExitStack) -> None:
    """If `base_env` is an unmodified Blackjack, make it compact until `exit_stack` closes.

    Raises:
        NotEnumerableError: Only its scoring is modified, so it still deals too many hands.
    """
    if not any(cls.__name__ == "BlackjackEnv" for cls in type(base_env).__mro__):
        return
    rules: dict[str, Any] = {name: getattr(base_env, name, None) for name in _RULE_METHODS}
    rules |= {name: getattr(blackjack, name) for name in _RULE_FUNCTIONS}
    modified_names = {
        name
        for name, function in rules.items()
        if not (is_defined_in_package(function, gym) and function.__code__.co_name == name)
    }
    if not modified_names:
        exit_stack.callback(setattr, base_env, "__class__", type(base_env))
        base_env.__class__ = _CompactBlackjackEnv
    elif (
        modified_names.issubset(_SCORING_FUNCTIONS) and set(blackjack.deck) >= _STANDARD_CARD_VALUES
    ):
        raise NotEnumerableError(
            f"blackjack.{min(modified_names)} is modified, so the compact model of the standard "
            "rules does not apply, and the ordered cards have too many execution paths. Store only "
            "the total of each hand, or use monte_carlo_evaluation"
        )


def get_blackjack_field_names(env: Env) -> tuple[str, ...]:
    """Return the names of the observation's fields if `env` is Blackjack, or else `()`."""
    base_env = env.unwrapped
    has_blackjack_observations = (
        type(base_env).__name__ == "BlackjackEnv"
        and env.observation_space == base_env.observation_space
    )
    return ("player's sum", "dealer's card", "usable ace") if has_blackjack_observations else ()


def _add_card(hand: _Hand, card: int) -> _Hand:
    total, has_usable_ace = hand
    hard_total = total - 10 * has_usable_ace + card
    if (has_usable_ace or card == 1) and hard_total <= 11:
        return hard_total + 10, True
    return hard_total, False


@cache
def _compute_dealer_scores(
    hand: _Hand, card_count: int, deck: tuple[int, ...]
) -> Mapping[int, float]:
    """Return the distribution of the final score of a dealer who draws to 17.

    `card_count` is capped at 3, since it serves only to detect a natural.
    """
    total, _ = hand
    if total > 21:
        return {_BUST_SCORE: 1.0}
    if total >= 17:
        return {_NATURAL_SCORE if total == 21 and card_count == 2 else total: 1.0}
    probabilities: defaultdict[int, float] = defaultdict(float)
    for card in deck:
        scores = _compute_dealer_scores(_add_card(hand, card), min(card_count + 1, 3), deck)
        for score, probability in scores.items():
            probabilities[score] += probability / len(deck)
    return probabilities


class _CompactBlackjackEnv(gym.Env[_Observation, int]):
    """Draws the hole card only when the dealer plays, which is equivalent for an infinite deck."""

    natural: bool
    sab: bool

    @property
    def player(self) -> NoReturn:
        raise NotEnumerableError(
            "a wrapper reads the cards of Blackjack, which have too many orderings to enumerate. "
            "Use only the observation in the wrapper, or use monte_carlo_evaluation"
        )

    dealer = player

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Observation, dict[str, Any]]:
        self.dealer_card = self._draw_card()
        self.hand = _add_card(_add_card(_EMPTY_HAND, self._draw_card()), self._draw_card())
        self.has_natural = self.hand[0] == 21 and (self.natural or self.sab)
        return self._get_observation(), {}

    def step(self, action: int) -> tuple[_Observation, float, bool, bool, dict[str, Any]]:
        if action:  # Hit.
            self.hand = _add_card(self.hand, self._draw_card())
            self.has_natural = False
            is_bust = self.hand[0] > 21
            return self._get_observation(), -1.0 if is_bust else 0.0, is_bust, False, {}
        dealer_hand = _add_card(_EMPTY_HAND, self.dealer_card)
        scores = _compute_dealer_scores(dealer_hand, 1, tuple(blackjack.deck))
        dealer_score = int(self.np_random.choice(list(scores), p=list(scores.values())))
        margin = self.hand[0] - min(dealer_score, 21)
        reward = float((margin > 0) - (margin < 0))
        if self.has_natural and self.sab:
            reward = float(dealer_score != _NATURAL_SCORE)
        elif self.has_natural and reward == 1:
            reward = 1.5
        return self._get_observation(), reward, True, False, {}

    def _draw_card(self) -> int:
        counts = Counter(blackjack.deck)
        probabilities = [count / len(blackjack.deck) for count in counts.values()]
        return int(self.np_random.choice(list(counts), p=probabilities))

    def _get_observation(self) -> _Observation:
        total, has_usable_ace = self.hand
        return total, self.dealer_card, int(has_usable_ace)
