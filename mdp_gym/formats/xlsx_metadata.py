"""Extract information from the XML of a workbook that calamine does not expose."""

import datetime
import io
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from ..utils.argument_checks import check_size

# Limit on the bounding rectangle of a worksheet's values, which calamine allocates densely.
_MAX_CELLS = 50_000_000
_MAX_FORMULA_CELLS = 20_000_000
_XML_TRUE = ("1", "true")
_CELL_RANGE = re.compile(r"[A-Z]+[1-9]\d*(:[A-Z]+[1-9]\d*)?")
# The usual serializations of a cell within A1:Z999999, and of a single-cell formula with the start
# of its cached value. They only serve to skip a scan: any other spelling is left to the parser.
_SMALL_CELL = rb' r="[A-Z]\d{1,6}"'
_CACHED_FORMULA = rb'(?: t="shared"| (?:ref|si|a?ca)="[\w:]+")*(?:/>|>[^<]*</f>)<v>'

# A 0-based row and column.
type _Position = tuple[int, int]


class WorksheetFormulas(NamedTuple):
    """The formulas of a worksheet that may be uncalculated.

    Attributes:
        cells: The cells whose value is the result of a formula, or of part of an array formula.
        text_results: The cells that have a cached result of type text, which may be empty.
        has_placeholders: Whether the writer did not calculate, and cached 0 for unknown results.
        is_stale: Whether the workbook was saved during an incomplete calculation.
    """

    cells: list[_Position]
    text_results: set[_Position]
    has_placeholders: bool
    is_stale: bool

    def find_uncalculated_cells(self, rows: list[list[Any]]) -> Iterator[_Position]:
        """Yield the formula cells that have no valid result among the cached values `rows`."""
        for position in self.cells:
            row, column = position
            value = rows[row][column] if row < len(rows) and column < len(rows[row]) else ""
            is_missing = value == "" and position not in self.text_results
            if self.is_stale or is_missing or (self.has_placeholders and _is_zero_or_empty(value)):
                yield position


class WorkbookMetadata:
    """Queries on the XML of the worksheets in an `.xlsx` archive."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_normalize_part_name(name): name for name in archive.namelist()}
        [workbook_part] = [
            part for _, kind, part in self._read_relationships("") if kind == "officeDocument"
        ]
        workbook = ElementTree.fromstring(archive.read(self._members[workbook_part]))
        parts = {key: part for key, _, part in self._read_relationships(workbook_part)}
        self._worksheet_parts = {
            worksheet.get("name"): parts.get(relationship_id, "")
            for worksheet in workbook.iterfind("{*}sheets/{*}sheet")
            for attribute, relationship_id in worksheet.items()
            if attribute.endswith("}id")
        }
        settings = workbook.find("{*}calcPr")
        self._calculation_settings = {} if settings is None else settings.attrib

    def scan_worksheet(self, title: str, source: str) -> WorksheetFormulas:
        """Return the formulas of the worksheet `title`, checking that its used range can be loaded.

        Raises:
            ModelError: The used range is too large. `source` names the worksheet.
        """
        xml = self._archive.read(self._members[self._worksheet_parts[title]])
        settings = self._calculation_settings
        is_manual = settings.get("calcMode") == "manual"
        has_placeholders = settings.get("fullCalcOnLoad") in _XML_TRUE or (
            is_manual and settings.get("calcOnSave", "1") not in _XML_TRUE
        )
        is_stale = settings.get("calcCompleted", "1") not in _XML_TRUE
        scanner = _WorksheetScanner()
        if is_stale or _requires_scan(xml, has_placeholders):
            parser = expat.ParserCreate()
            parser.StartElementHandler = scanner.handle_element
            parser.Parse(xml, True)
        cell_count = scanner.row_count * scanner.column_count
        check_size(f"cells in the used range of {source}", cell_count, _MAX_CELLS)
        return WorksheetFormulas(
            scanner.formula_cells, scanner.text_results, has_placeholders, is_stale
        )

    def replace_unsupported_dimensions(self, workbook_bytes: bytes) -> bytes:
        """Return the workbook with "A1" for each dimension that calamine rejects, such as "1:2".

        The dimension is only a hint at the used range.
        """
        members = filter(None, map(self._members.get, self._worksheet_parts.values()))
        unsupported_members = set(filter(self._has_unsupported_dimension, members))
        if not unsupported_members:
            return workbook_bytes
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as copy:
            for member in self._members.values():
                content = self._archive.read(member)
                is_unsupported = member in unsupported_members
                copy.writestr(member, _reset_dimension(content) if is_unsupported else content)
        return buffer.getvalue()

    def _has_unsupported_dimension(self, member: str) -> bool:
        with self._archive.open(member) as file:
            for _, element in ElementTree.iterparse(file, ["start"]):
                if element.tag.endswith("}dimension"):
                    return not _CELL_RANGE.fullmatch(element.get("ref", ""))
                if element.tag.endswith("}sheetData"):
                    break
        return False

    def _read_relationships(self, part: str) -> Iterator[tuple[str, str, str]]:
        """Yield the id, the type and the target part of each relationship of `part`."""
        directory, name = posixpath.split(part)
        member = self._members[_normalize_part_name(f"{directory}/_rels/{name}.rels")]
        for element in ElementTree.fromstring(self._archive.read(member)):
            target = _normalize_part_name(posixpath.join(directory, element.get("Target", "")))
            yield element.get("Id", ""), posixpath.basename(element.get("Type", "")), target


class _WorksheetScanner:
    """Collects the extent and the formulas of a worksheet from the start tags of its XML.

    A row or a cell without a reference follows the previous one.
    """

    def __init__(self) -> None:
        self.row_count = 0
        self.column_count = 0
        self.formula_cells: list[_Position] = []
        self.text_results: set[_Position] = set()
        self._row = -1
        self._column = -1
        self._cell_type: str | None = None
        self._is_in_data = False

    def handle_element(self, tag: str, attributes: Mapping[str, str]) -> None:
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag == "c":
            if reference := attributes.get("r"):
                self._row, self._column = _parse_reference(reference)
            else:
                self._column += 1
            self._cell_type = attributes.get("t")
            self._is_in_data = True
        elif tag in ("v", "is"):
            self._update_extent(self._row, self._column)
            if self._cell_type == "str":
                self.text_results.add((self._row, self._column))
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._column = -1
        elif tag == "f" and self._is_in_data:
            self._add_formula(attributes)
        elif tag == "extLst":  # conditional formats and validations there also have f elements
            self._is_in_data = False

    def _add_formula(self, attributes: Mapping[str, str]) -> None:
        first_row = last_row = self._row
        first_column = last_column = self._column
        # Only the first cell of an array formula or a data table has an f element.
        if attributes.get("t") in ("array", "dataTable") and "ref" in attributes:
            last_row, last_column = _parse_reference(attributes["ref"].rpartition(":")[2])
        rows = range(first_row, last_row + 1)
        columns = range(first_column, last_column + 1)
        cell_count = len(self.formula_cells) + len(rows) * len(columns)
        check_size("formula cells", cell_count, _MAX_FORMULA_CELLS)
        self._update_extent(last_row, last_column)
        self.formula_cells += itertools.product(rows, columns)

    def _update_extent(self, row: int, column: int) -> None:
        if row >= self.row_count:
            self.row_count = row + 1
        if column >= self.column_count:
            self.column_count = column + 1


def _requires_scan(xml: bytes, has_placeholders: bool) -> bool:
    """Return False only if a worksheet is certainly small and all its formulas have results."""
    valid_result = rb"[-0.]*[1-9]" if has_placeholders else rb"[^<\s]"
    unusual_tag = rb"<(?:c(?!%b)|f(?!%b%b))[\s/>]" % (_SMALL_CELL, _CACHED_FORMULA, valid_result)
    prefixed_tag = rb":[cf][\s/>]"
    return b"<sheetData" not in xml or any(
        re.search(tag, xml) for tag in (unusual_tag, prefixed_tag)
    )


def _normalize_part_name(name: str) -> str:
    """Return a canonical form of `name`. Part names are case-insensitive."""
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()


def _reset_dimension(xml: bytes) -> bytes:
    offsets = []

    def record_offset(tag: str, _: object) -> None:
        if tag.rpartition(":")[2] == "dimension":
            offsets.append(parser.CurrentByteIndex)

    parser = expat.ParserCreate()
    parser.StartElementHandler = record_offset
    parser.Parse(xml, True)
    start = offsets[0]
    stop = xml.index(b">", start)
    tag = xml[start:stop].rstrip(b"/").split()[0]
    return xml[:start] + tag + b' ref="A1"' + b"/" * xml.endswith(b"/", 0, stop) + xml[stop:]


def _is_zero_or_empty(value: object) -> bool:
    """Return whether `value` is empty, or is 0 in any number format, including a date's."""
    return not value or value in ("0", datetime.time())


def _parse_reference(reference: str) -> _Position:
    """Convert a cell reference such as AB12 to its 0-based row and column."""
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _parse_column_name(letters)


@lru_cache(2**14)
def _parse_column_name(letters: str) -> int:
    number = 0
    for letter in letters.upper().strip("$"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
