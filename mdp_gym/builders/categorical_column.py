"""A dictionary-encoded table column, so that each distinct cell is processed only once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Indices, Mask


@dataclass(frozen=True, eq=False)
class CategoricalColumn:
    """A column that is either dictionary-encoded or a plain numeric array.

    Attributes:
        cells: The list of distinct cells or, if `codes` is None, an array with one number per row.
        codes: The index into `cells` of each row, or None.
    """

    cells: list[Any] | NDArray[Any]
    codes: Indices | None = None

    @classmethod
    def from_cells(cls, cells: Sequence[object]) -> CategoricalColumn:
        """Encode one cell per row. The distinct cells are ordered by first appearance."""
        try:
            distinct_cells = list(dict.fromkeys(cells))
        except TypeError as error:
            raise ModelError(f"labels must be hashable, such as tuples: {error}") from None
        code_by_cell = dict(zip(distinct_cells, range(len(distinct_cells)), strict=True))
        codes = np.fromiter(map(code_by_cell.__getitem__, cells), np.int64, len(cells))
        return cls(distinct_cells, codes)

    @classmethod
    def from_codes(cls, cells: list[Any], codes: Indices) -> CategoricalColumn:
        """Create a column from `codes` that index `cells`, merging cells that are equal."""
        if len(set(cells)) == len(cells):
            return cls(cells, codes)
        distinct_cells, new_codes = cls.from_cells(cells).factorize()
        return cls(distinct_cells, new_codes[codes])

    @classmethod
    def from_fields(cls, fields: Sequence[CategoricalColumn]) -> CategoricalColumn:
        """Create a column whose cells are tuples, with one item from each column of `fields`."""
        factorized = [field.factorize() for field in fields]
        codes, first_rows = group_rows([field_codes for _, field_codes in factorized])
        items = (
            map(cells.__getitem__, field_codes[first_rows].tolist())
            for cells, field_codes in factorized
        )
        return cls(list(zip(*items, strict=True)), codes)

    @property
    def is_numeric(self) -> bool:
        """Whether the column is stored as a numeric array rather than dictionary-encoded."""
        return self.codes is None

    def __len__(self) -> int:
        return len(self.cells if self.codes is None else self.codes)

    def __getitem__(self, row: int) -> Any:
        return self.to_array().item(row) if self.codes is None else self.cells[self.codes[row]]

    def __contains__(self, cell: Any) -> bool:
        if not self.is_numeric:
            return cell in self._cell_set
        index = self._sorted_cells.searchsorted(cell)
        return bool(self._sorted_cells.take(index, mode="clip") == cell)

    def to_array(self) -> NDArray[Any]:
        """Return the values of a numeric column, without copying them."""
        assert isinstance(self.cells, np.ndarray)
        return self.cells

    def factorize(self) -> tuple[list[Any], Indices]:
        """Return the distinct cells, and the index into them of each row."""
        if self.codes is None:
            distinct_cells, codes = np.unique(self.cells, return_inverse=True)
            return distinct_cells.tolist(), codes
        assert isinstance(self.cells, list)
        return self.cells, self.codes

    def map_cells(self, function: Callable[[Any], Hashable]) -> CategoricalColumn:
        """Return the column that results from applying `function` to each distinct cell."""
        cells, codes = self.factorize()
        mapped_cells = list(map(function, cells))
        if all(map(is_, mapped_cells, cells)):
            return CategoricalColumn(mapped_cells, codes)
        return CategoricalColumn.from_codes(mapped_cells, codes)

    def match_predicate(self, predicate: Callable[[Any], object]) -> Mask:
        """Return the mask of the rows whose cell satisfies `predicate`."""
        cells, codes = self.factorize()
        return np.fromiter(map(bool, map(predicate, cells)), bool, len(cells))[codes]

    def match_value(self, value: Hashable) -> Mask:
        """Return the mask of the rows whose cell equals `value`."""
        if self.is_numeric and not isinstance(value, str):
            return np.asarray(self.cells == value)
        if self.is_numeric or value not in self.cells:
            return np.zeros(len(self), dtype=bool)
        cells, codes = self.factorize()
        return np.asarray(codes == cells.index(value))

    def take(self, rows: Indices | slice) -> CategoricalColumn:
        """Return the selected rows, dropping the cells that none of them uses."""
        if self.codes is None:
            return CategoricalColumn(self.to_array()[rows])
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.cells)) > 0
        cells = [self.cells[code] for code in np.flatnonzero(is_used).tolist()]
        return CategoricalColumn(cells, (is_used.cumsum() - 1)[codes])

    @cached_property
    def _cell_set(self) -> set[Hashable]:
        return set(self.cells)

    @cached_property
    def _sorted_cells(self) -> NDArray[Any]:
        return np.sort(self.to_array())


def group_rows(code_columns: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Group the rows that have the same code in every column.

    Returns:
        The group index of each row, and the first row of each group.
    """
    row_count = len(code_columns[0])
    keys = np.zeros(row_count, dtype=np.int64)
    for codes in code_columns:
        code_count = int(codes.max()) + 1
        if (int(keys.max()) + 1) * code_count >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * code_count + codes
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    return groups, first_rows
