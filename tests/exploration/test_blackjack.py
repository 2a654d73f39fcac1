"""The compact Blackjack has the same optimum as Gymnasium's, and is used only for its rules."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

from mdp_agents import solve
from mdp_gym import ModelError, check_model, explore


def compute_reference_optimum(natural, sab):
    """Compute the optimum by recursion over explicit hands, with Gymnasium's scoring functions."""

    def list_next_hands(hand):
        return [tuple(sorted((*hand, card))) for card in blackjack.deck]

    def normalize_hand(hand):
        """The rules distinguish hands of three or more cards only by their sum and by an ace."""
        return (1, 0, 0, sum(hand) - 1) if 1 in hand else (0, 0, sum(hand))

    @cache
    def compute_stick_value(player_score, has_natural, dealer_hand):
        if blackjack.sum_hand(dealer_hand) < 17:
            next_hands = list_next_hands(dealer_hand)
            values = [compute_stick_value(player_score, has_natural, hand) for hand in next_hands]
            return sum(values) / len(values)
        if sab and has_natural and not blackjack.is_natural(dealer_hand):
            return 1
        reward = blackjack.cmp(player_score, blackjack.score(dealer_hand))
        return 1.5 if natural and not sab and has_natural and reward == 1 else reward

    @cache
    def compute_value(hand, dealer_card):
        if blackjack.is_bust(hand):
            return -1
        next_hands = map(normalize_hand, list_next_hands(hand))
        hit_values = [compute_value(next_hand, dealer_card) for next_hand in next_hands]
        stick_value = compute_stick_value(
            blackjack.score(hand), blackjack.is_natural(hand), (dealer_card,)
        )
        return max(stick_value, sum(hit_values) / len(hit_values))

    start_hands = [hand for card in blackjack.deck for hand in list_next_hands((card,))]
    return np.mean([compute_value(hand, card) for hand in start_hands for card in blackjack.deck])


@pytest.mark.slow
@pytest.mark.parametrize("sab", [False, True])
@pytest.mark.parametrize("natural", [False, True])
def test_compact_model_matches_original_under_all_rules(natural, sab):
    env = gym.make("Blackjack-v1", natural=natural, sab=sab)
    check_model(env, num_steps=12_000)
    expected = compute_reference_optimum(natural, sab)
    assert solve(env).start_value == pytest.approx(expected, abs=1e-12)


def test_compact_model_is_not_used_with_modified_rules(monkeypatch):
    monkeypatch.setattr(blackjack, "cmp", lambda first, second: float(first >= second))
    with pytest.raises(ModelError, match="execution paths"):
        explore(gym.make("Blackjack-v1"), max_states=2500)
