"""Lookup and display of a `Solution` by state label."""

from examples import build_model

from mdp_agents import solve


def test_lookup_by_label(tram):
    solution = solve(tram)
    assert solution.action_of(5) == "tram"
    assert solution.value_of(9) == -1


def test_terminal_state_has_no_action_and_zero_q_values(tram):
    solution = solve(tram)
    assert solution.action_of(10) is None
    assert solution.q_values[-1].tolist() == [0, 0]


def test_str_escapes_control_characters_and_preserves_markup():
    text = str(solve(build_model(("a\x1b[2J\n", "[b]go", "end", 1, 2))))
    assert text.splitlines()[1].split() == ["a\\x1b[2J\\n", "2", "[b]go"]
