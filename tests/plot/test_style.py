"""Tests of how all plots display state and action labels."""

import numpy as np
import pytest
from examples import build_model
from matplotlib.text import Text

from mdp_agents import plot


@pytest.mark.parametrize("draw_plot", [plot.graph, plot.values])
def test_labels_are_not_parsed_as_mathtext(draw_plot):
    ax = draw_plot(build_model(("$\\frac{$", "_$x^$", "end", 1, 1)))
    ax.figure.canvas.draw()  # raises if either label is parsed
    assert {"$\\frac{$", "_$x^$"} <= {text.get_text() for text in ax.findobj(Text)}


@pytest.mark.parametrize("draw_plot", [plot.graph, plot.values, plot.policy])
def test_abbreviated_labels_remain_distinct(draw_plot):
    prefix = "replace the left bearing and inspect the"
    model = build_model(("a", f"{prefix} shaft", "b", 1, 1), ("b", f"{prefix} motor", "end", 1, 1))
    texts = [text.get_text() for text in draw_plot(model).findobj(Text)]
    assert any("shaft" in text for text in texts)
    assert any("motor" in text for text in texts)


@pytest.mark.parametrize("draw_plot", [plot.graph, plot.values, plot.policy])
@pytest.mark.parametrize("field_count", [1, 2, 3])
@pytest.mark.parametrize("value_count", [2, 16])
@pytest.mark.slow
def test_field_names_and_values_are_not_parsed_as_mathtext(draw_plot, field_count, value_count):
    states = [
        tuple((f"$^{field}^$", f"$^{value * (field == 0)}^$") for field in range(field_count))
        for value in range(value_count)
    ]
    model = build_model(*[(state, f"$^{i}^$", "end", 1, 1) for state in states for i in range(2)])
    table = np.eye(2)[[0] * model.num_states]
    table[0] = 0.5
    texts = draw_plot(model, policy=table).figure.findobj(Text)
    labels = [text for text in texts if "$" in text.get_text()]
    assert labels
    assert not any(text.get_parse_math() for text in labels)
