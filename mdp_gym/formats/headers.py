"""Explain why no row of a table is a valid header."""

from collections.abc import Sequence
from typing import NamedTuple

from ..builders.column_schema import ColumnSchema
from ..utils.argument_checks import ModelError

# The header must be within this many rows of the top.
HEADER_SEARCH_ROWS = 100


class HeaderCandidate(NamedTuple):
    """A row that was examined as a possible header."""

    location: str
    cells: Sequence[object]


def find_closest_header(
    schema: ColumnSchema, candidates: Sequence[HeaderCandidate], default_location: str
) -> HeaderCandidate:
    """Return the candidate that matches the most roles. A title ranks below other rows."""

    def rank_candidate(candidate: HeaderCandidate) -> tuple[int, bool]:
        match_count = sum(map(bool, schema.match_columns(candidate.cells).values()))
        return match_count, sum(cell != "" for cell in candidate.cells) > 2

    return max(candidates, key=rank_candidate, default=HeaderCandidate(default_location, ()))


def make_header_error(
    schema: ColumnSchema, candidates: Sequence[HeaderCandidate], closest: HeaderCandidate
) -> ModelError:
    """Return the error for a table whose first rows are `candidates`, and that has no header."""
    lacks_next_state = "next_state" in schema.find_missing_roles(closest.cells)
    if lacks_next_state and (matrix_header := _find_matrix_header(candidates)):
        return ModelError(
            f"{matrix_header.location}: this is a transition matrix, with one column per next "
            "state. Use one row per outcome, with the columns state, action, next_state, "
            "probability and reward, or use from_matrices"
        )
    return ModelError(f"{closest.location}: {schema.describe_missing_roles(closest.cells)}")


def _find_matrix_header(candidates: Sequence[HeaderCandidate]) -> HeaderCandidate | None:
    """Return a row whose cells recur as the row labels below it, as in a square matrix."""
    rows = [
        [str(cell).strip().removesuffix(".0") for cell in candidate.cells]
        for candidate in candidates
    ]
    for index, header in enumerate(rows[:10]):
        body = [row for row in rows[index + 1 :] if len(row) == len(header)]
        min_shared_count = max(2, min(len(header) - 3, len(body) // 4))
        for label_column in range(min(len(header), 3)):
            row_labels = {row[label_column] for row in body}
            column_labels = [cell for cell in header[label_column + 1 :] if cell]
            if (
                len(row_labels.intersection(column_labels)) >= min_shared_count
                and len(set(column_labels)) == len(column_labels)
                and not header[label_column].lstrip("-").isdigit()
            ):
                return candidates[index]
    return None
