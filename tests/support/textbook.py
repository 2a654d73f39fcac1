"""The gridworld with other state labels."""

import mdp_gym


def build_gridworld(label_cell=lambda cell: cell):
    """Build Russell and Norvig's 4 x 3 world, with `label_cell((row, column))` as state labels.

    The transitions are listed in reverse, so that state indices do not follow the grid order.
    """
    model = mdp_gym.GridWorldEnv().model
    labels = [label_cell(tuple(cell)) for cell in model.states]
    rows = [
        (labels[state], model.actions[action], labels[next_state], probability, reward)
        for state in reversed(range(model.num_states))
        for action in model.available(state)
        for probability, next_state, reward, _ in model.outcomes(state, action)
    ]
    terminal_labels = map(label_cell, [(0, 3), (1, 3)])
    return mdp_gym.from_transitions(rows, start=label_cell((2, 0)), ends=terminal_labels)
