"""Convert a column of transition counts to probabilities.

Counts always normalize to 1, so the mistakes that a probability sum would reveal are checked here.
"""

from collections.abc import Iterable

import numpy as np

from ..builders.categorical_column import CategoricalColumn, group_rows
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Floats, Indices
from .amount_detection import is_annotation_name
from .label_parsing import LabelColumns
from .sheet import Sheet

# The labels of the margins of a cross table, in pandas, R and Excel.
_MARGIN_LABELS = ("all", "sum", "total", "grand total")


def normalize_counts(
    sheet: Sheet, labels: LabelColumns, counts: Floats, unused_columns: Iterable[int]
) -> Floats:
    """Divide each of `counts` by the total of its state and action. A count of 0 stays 0."""
    is_valid = (counts >= 0) & np.isfinite(counts)
    if not is_valid.all():
        row = int(is_valid.argmin())
        message = f"the count {sheet['count'][row]!r} must be finite and nonnegative"
        raise sheet.make_row_error(row, message)
    if not counts.any():
        raise ModelError(f"{sheet.header_location}: every count is 0")
    groups, first_rows = group_rows([labels.state.factorize()[1], labels.action.factorize()[1]])
    for index in unused_columns:
        _check_not_pooled(sheet, index, first_rows[groups])
    totals = np.bincount(groups, counts)[groups]
    probabilities = np.divide(counts, totals, out=np.zeros(len(counts)), where=totals > 0)
    _check_no_margin(sheet, labels.next_state, probabilities)
    return probabilities


def _check_not_pooled(sheet: Sheet, column_index: int, first_row_of_group: Indices) -> None:
    """Reject an unused column that may split a state and action into several, such as "arm"."""
    name = sheet.column_names[column_index]
    column = sheet.columns[column_index]
    cells, codes = column.factorize()
    is_row_id = len(cells) == len(sheet) and any(map(str.isdigit, str(cells[0])))
    if is_row_id or is_annotation_name(name):
        return
    differs = codes != codes[first_row_of_group]
    if differs.any():
        row = int(differs.argmax())
        raise sheet.make_row_error(
            row,
            f"the counts for {column[first_row_of_group[row]]!r} and {column[row]!r} in the unused "
            f"column {name!r} would be pooled. Make it the action or a field of the state with "
            "columns= (--column), or list it in ignore= (--ignore)",
        )


def _check_no_margin(sheet: Sheet, next_state: CategoricalColumn, probabilities: Floats) -> None:
    """Reject a next state such as "Total" whose count is the sum of the others in every group."""
    is_margin = next_state.match_predicate(lambda cell: str(cell).lower() in _MARGIN_LABELS)
    is_margin &= probabilities > 0
    if is_margin.any() and np.allclose(probabilities[is_margin], 0.5):
        row = int(is_margin.argmax())
        raise sheet.make_row_error(
            row, f"the next_state {next_state[row]!r} is the sum of the other counts; remove it"
        )
