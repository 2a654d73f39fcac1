"""The dice game with a `cost` measure.

Staying costs 2 if the game continues and 1 if it terminates, so always staying costs 5 in total.
"""

from types import SimpleNamespace

import mdp_gym

# (state, action, next_state, prob, reward, cost)
DICE_ROWS = [(0, 0, 1, 1, 10, 0), (0, 1, 0, 2 / 3, 4, 2), (0, 1, 1, 1 / 3, 4, 1)]


class DiceWithCost:
    """The game as an `MDP` whose steps have a `cost` attribute. `bonus` is added to each reward."""

    def __init__(self, bonus=0):
        self.bonus = bonus

    def start_state(self):
        return 0

    def successors(self, state):
        return [
            SimpleNamespace(
                action=action,
                prob=probability,
                reward=reward + self.bonus,
                state=next_state,
                cost=cost,
            )
            for _, action, next_state, probability, reward, cost in DICE_ROWS
        ]

    def is_end(self, state):
        return state == 1

    def discount(self):
        return 1


def build_dice_from_matrices():
    transitions = [[[0, 1], [0, 1]], [[2 / 3, 1 / 3], [0, 1]]]
    rewards = [[10, 4], [0, 0]]
    measures = {"cost": [[[0, 0], [0, 0]], [[2, 1], [0, 0]]]}
    return mdp_gym.from_matrices(transitions, rewards, action_axis=0, ends=[1], measures=measures)
