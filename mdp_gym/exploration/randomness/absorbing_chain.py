"""Compute the expected visit counts of a small absorbing Markov chain."""

from collections import defaultdict
from collections.abc import Hashable


def compute_expected_visits[Node: Hashable](
    start_distribution: dict[Node, float],
    transitions: dict[Node, dict[Node, float]],
    exit_probabilities: dict[Node, float],
) -> dict[Node, float] | None:
    """Return the expected number of visits to each node before absorption.

    The elimination of Grassmann, Taksar and Heyman (1985) never subtracts, so it keeps the
    relative accuracy of small probabilities, which a general linear solver would lose.

    Args:
        start_distribution: The probability of starting in each node.
        transitions: For each transient node, the probability of each transient successor.
        exit_probabilities: For each transient node, the probability of absorption in one step.

    Returns:
        None if absorption is impossible from some node.
    """
    rows = {node: dict(row) for node, row in transitions.items()}
    exit_probabilities = dict(exit_probabilities)
    inflow = defaultdict(float, start_distribution)
    # The inner dictionaries are ordered sets, which makes the summation order reproducible.
    predecessors: defaultdict[Node, dict[Node, None]] = defaultdict(dict)
    for node, row in rows.items():
        for target in row:
            predecessors[target][node] = None

    eliminated = []
    for node in list(rows):
        row = rows.pop(node)
        row.pop(node, None)
        pivot = exit_probabilities[node] + sum(row.values())  # 1 minus the self-loop probability
        if not pivot:
            return None
        column = {source: rows[source].pop(node) for source in predecessors[node] if source in rows}
        for target, probability in row.items():
            multiplier = probability / pivot
            inflow[target] += inflow[node] * multiplier
            for source, entry_probability in column.items():
                source_row = rows[source]
                source_row[target] = source_row.get(target, 0.0) + entry_probability * multiplier
                predecessors[target][source] = None
        for source, entry_probability in column.items():
            exit_probabilities[source] += entry_probability * (exit_probabilities[node] / pivot)
        eliminated.append((node, column, pivot))

    visits: dict[Node, float] = {}
    for node, column, pivot in reversed(eliminated):
        column_inflow = sum(visits[source] * probability for source, probability in column.items())
        visits[node] = (inflow[node] + column_inflow) / pivot
    return visits
