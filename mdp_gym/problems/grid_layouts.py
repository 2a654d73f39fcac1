"""Parse the text maps of `GridWorldEnv`."""

from collections.abc import Collection, Sequence

import numpy as np

from ..utils.argument_checks import MAX_STATES, ModelError, check_size
from .rendered_envs import EMPTY_SYMBOL, WALL_SYMBOL

START_SYMBOL = "S"
_NONTERMINAL_SYMBOLS = (EMPTY_SYMBOL, WALL_SYMBOL, START_SYMBOL)

_NAMED_LAYOUTS = {
    "4x3": """
        ...G
        .#.X
        S...
    """,
    "four-rooms": """
        #############
        #S....#.....#
        #.....#.....#
        #...........#
        #.....#.....#
        #.....#.....#
        ##.####.....#
        #.....###.###
        #.....#.....#
        #.....#.....#
        #...........#
        #.....#....G#
        #############
    """,
}

type SymbolGrid = np.ndarray[tuple[int, int], np.dtype[np.str_]]


def parse_layout(layout: str | Sequence[str], terminal_symbols: Collection[str]) -> SymbolGrid:
    """Return the symbol of each cell of `layout`, which is a map or the name of one.

    Raises:
        ModelError: The rows differ in length, a symbol is unknown, or there is no start cell.
    """
    for symbol in terminal_symbols:
        if not isinstance(symbol, str) or len(symbol) != 1 or symbol in _NONTERMINAL_SYMBOLS:
            raise ModelError(
                "each key of terminal_rewards must be one character other than "
                f"{_NONTERMINAL_SYMBOLS}, got {symbol!r}"
            )
    rows = _split_rows(layout)
    known_symbols = {*_NONTERMINAL_SYMBOLS, *terminal_symbols}
    for index, row in enumerate(rows):
        if unknown_symbols := set(row) - known_symbols:
            column = min(map(row.index, unknown_symbols))
            raise ModelError(
                f"layout has the unknown symbol {row[column]!r} in row {index}, column {column}. "
                f"Use one of {sorted(known_symbols)}, add it to terminal_rewards, or name one of "
                f"the layouts {list(_NAMED_LAYOUTS)}"
            )
        if len(row) != len(rows[0]):
            raise ModelError(
                f"layout has {len(row)} cells in row {index}, but {len(rows[0])} in row 0. Spaces "
                f"are ignored; write an empty cell as {EMPTY_SYMBOL!r}"
            )
    if not any(START_SYMBOL in row for row in rows):
        raise ModelError(f"layout has no start cell; mark one with {START_SYMBOL!r}")
    check_size("cells in layout", len(rows) * len(rows[0]), MAX_STATES)
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _split_rows(layout: str | Sequence[str]) -> list[str]:
    """Return the nonempty rows of `layout`, without whitespace."""
    lines = _NAMED_LAYOUTS.get(layout, layout).splitlines() if isinstance(layout, str) else layout
    if not isinstance(lines, Collection) or not all(isinstance(line, str) for line in lines):
        raise ModelError("layout must be a string, or a list with one string per row")
    return [row for line in lines if (row := "".join(line.split()))]
