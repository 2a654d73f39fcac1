"""A three-state model given as rows of indices."""

import mdp_gym

# (state, action, next_state, prob, reward). State 2 is terminal.
INDEXED_ROWS = [
    (0, 0, 1, 0.25, 2.0),
    (0, 0, 2, 0.75, -1.0),
    (0, 1, 0, 1.0, 0.5),
    (1, 1, 2, 1.0, 3.0),
]


def build_indexed_model(rows=INDEXED_ROWS, **options):
    """Pass the columns of `rows` to `from_arrays`. `options` override the default arguments."""
    return mdp_gym.from_arrays(*zip(*rows, strict=True), **({"start": 0, "ends": [2]} | options))
