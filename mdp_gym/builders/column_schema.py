"""Assign roles, such as "state" or "reward", to the columns of a table by their names."""

import keyword
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..utils.argument_checks import ModelError

# Regular expressions for normalized column names.
STATE_PATTERN = r"(id)?(s|from|source|src|(from|current|source)?state(from)?)(id)?"
ACTION_PATTERN = r"(id)?(a|act|action|decision)(id)?"
NEXT_STATE_PATTERN = (
    r"(id)?(to|next|target|dst|dest|destination|successor|ns|sp|"
    r"(next|to|new|target)(s|state)|(s|state)('|2|to|next|prime))(id)?"
)
PROBABILITY_PATTERN = r"p|pr|chance|(transition)?prob(a|ability)?(pct|percent)?"
COUNT_PATTERN = r"n|(transition)?(counts?|freq|frequency)|occurrences|proportion"
_REWARD_QUALIFIERS = r"(immediate|expected|mean|average|avg)*"
REWARD_PATTERN = rf"r|rew|{_REWARD_QUALIFIERS}(rewards?|payoff|profits?)"
COST_PATTERN = rf"{_REWARD_QUALIFIERS}costs?"
TERMINATED_PATTERN = r"(is|episode)?(done|terminate[ds])"

LABEL_ROLES = ("state", "action", "next_state")
_NORMALIZE_PRIMES = str.maketrans("\u2019\u2032\u00b4", "'''")

# The `columns` argument: for each role, a column name or a list of them.
type ColumnSelection = Mapping[str, Hashable | Sequence[Hashable]]
# The indices of the candidate columns, by role.
type _Matches = dict[str, list[int]]


@dataclass(frozen=True)
class ColumnSchema:
    """The columns that a table must or may have. Each is identified by a role, such as "state".

    A label that spans several columns has one role per field, such as "state.stock".

    Attributes:
        patterns: For each role, a regular expression for the normalized column name.
        optional: The roles that may be absent.
        numeric: The roles that hold numbers.
        nullable: The roles whose cells may be empty or, at the end of a row, omitted.
        substitutes: Maps a role to the role that it replaces. A table has only one of the two.
        dependencies: Maps an optional role to another that its presence makes required.
        allows_fields: Whether states and actions may span several columns.
        selected: The column names that the user assigned to each role. They override `patterns`.
    """

    patterns: Mapping[str, str]
    optional: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    nullable: tuple[str, ...] = ()
    substitutes: Mapping[str, str] = frozendict()
    dependencies: Mapping[str, str] = frozendict()
    allows_fields: bool = False
    selected: Mapping[str, tuple[str, ...]] = frozendict()

    def select_columns(self, columns: ColumnSelection | None) -> ColumnSchema:
        """Validate the argument `columns`, and return a copy that uses it."""
        if columns is None:
            return self
        if not isinstance(columns, Mapping) or not columns.keys() <= self.patterns.keys():
            raise ModelError(
                f"columns must map roles to column names, such as {{'reward': 'QALY'}}, got "
                f"{columns!r}. The roles are {', '.join(self.patterns)}"
            )
        selected = {}
        for role, value in columns.items():
            names = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
            if not names or (len(names) > 1 and not (self.allows_fields and role in LABEL_ROLES)):
                raise ModelError(f"columns must name one column for {role}, got {value!r}")
            if self.substitutes.get(role) in columns:
                raise ModelError(f"columns has both {self.substitutes[role]} and {role}; omit one")
            selected[role] = names
        all_names = [name for names in selected.values() for name in names]
        if len(set(all_names)) < len(all_names):
            raise ModelError(f"columns must use each column name only once, got {columns!r}")
        state_width = len(selected.get("state", ()))
        if state_width and len(selected.get("next_state", selected["state"])) != state_width:
            raise ModelError(
                f"columns must name as many columns for next_state as for state, got {columns!r}"
            )
        return replace(self, selected=selected)

    def match_columns(self, column_names: Sequence[object]) -> _Matches:
        """Return the indices of the columns that match each role."""
        normalized_names = list(map(normalize_column_name, column_names))
        selected_roles = set(map(self._get_primary_role, self.selected))
        selected_matches = {
            role: [index for name in names for index in find_columns(column_names, name)]
            for role, names in self.selected.items()
        }
        reserved = {index for indices in selected_matches.values() for index in indices}
        matches = {
            role: _search_names(normalized_names, pattern, reserved)
            for role, pattern in self.patterns.items()
            if self._get_primary_role(role) not in selected_roles
        } | selected_matches
        if not self.allows_fields:
            return matches
        return self._expand_fields(matches, column_names)

    def find_missing_roles(self, column_names: Sequence[object]) -> list[str]:
        """Return the required roles that no column matches."""
        return self._find_unmatched_roles(self.match_columns(column_names))

    def describe_missing_roles(self, column_names: Sequence[object]) -> str:
        """Return the error message for a header that lacks a required role."""
        missing_roles = [
            f"{role} ({', '.join(map(repr, names))})"
            if (names := self.selected.get(get_base_role(role)))
            else role
            for role in self.find_missing_roles(column_names)
        ]
        message = f"the header has no column for {', '.join(missing_roles)}"
        if any(name != "" for name in column_names):
            message += f"; it has {[str(name)[:40] for name in column_names[:20]]}"
        if self.allows_fields:
            message += ". Assign roles to columns with columns= or --column ROLE=NAME"
        return message

    def resolve_roles(
        self, column_names: Sequence[object], location: str, excluded_columns: Collection[int] = ()
    ) -> dict[str, int]:
        """Return the index of the column with each role, or raise `ModelError`.

        A column in `excluded_columns` is used only for a required role that no other matches.
        """
        all_matches = self.match_columns(column_names)
        if self._find_unmatched_roles(all_matches):
            raise ModelError(f"{location}: {self.describe_missing_roles(column_names)}")
        matches = {
            role: [index for index in indices if index not in excluded_columns]
            for role, indices in all_matches.items()
        }
        unmatched_roles = set(map(self._get_primary_role, self._find_unmatched_roles(matches)))
        candidates: dict[str, list[tuple[str, int]]] = {}
        for role in matches:
            primary_role = self._get_primary_role(role)
            indices = all_matches[role] if primary_role in unmatched_roles else matches[role]
            candidates.setdefault(primary_role, []).extend((role, index) for index in indices)
        for role, pairs in candidates.items():
            if len(pairs) > 1:
                names = " and ".join(repr(column_names[index]) for _, index in pairs)
                raise ModelError(
                    f"{location}: {names} each match the {role} column. Merge them, or list one "
                    "in measures= or ignore= (--measure, --ignore)"
                )
        return dict(pairs[0] for pairs in candidates.values() if pairs)

    def matches_order(self, field_names: Sequence[object], roles: Sequence[str]) -> bool:
        """Return whether records with `field_names` can be read by position, as `roles`.

        That is so if every field with a recognized name is at the position of its role. `roles`
        may include the names of measures.
        """
        if self.selected or len(field_names) != len(roles):
            return False
        misplaced = {index for index, name in enumerate(field_names) if name != roles[index]}
        return not any(field_names[index] in roles for index in misplaced) and all(
            roles[index] == role
            for role, indices in self.match_columns(field_names).items()
            for index in misplaced.intersection(indices)
        )

    def _get_primary_role(self, role: str) -> str:
        return self.substitutes.get(role, role)

    def _find_unmatched_roles(self, matches: _Matches) -> list[str]:
        present_roles = {self._get_primary_role(role) for role in matches if matches[role]}
        dependencies = {self.dependencies.get(get_base_role(role)) for role in present_roles}
        return [
            role
            for role in matches
            if self._get_primary_role(role) not in present_roles
            and (
                role in self.selected
                or role in dependencies
                or role not in (*self.optional, *self.substitutes)
            )
        ]

    def _expand_fields(self, matches: _Matches, column_names: Sequence[object]) -> _Matches:
        """Replace the role of each label that spans several columns with one role per field."""
        field_columns = {}
        for role in ("state", "action"):
            if names := self._find_field_columns(role, matches[role], column_names):
                field_columns[role] = dict(zip(_make_field_names(role, names), names, strict=True))
        field_matches = {
            f"{role}.{field}": find_columns(column_names, name)
            for role, columns in field_columns.items()
            for field, name in columns.items()
        }
        if "state" in field_columns:
            field_matches |= self._match_next_fields(field_columns["state"], column_names)
        expanded_roles = set(map(get_base_role, field_matches))
        field_indices = {index for indices in field_matches.values() for index in indices}
        return field_matches | {
            role: [index for index in indices if index not in field_indices]
            for role, indices in matches.items()
            if role not in expanded_roles
        }

    def _find_field_columns(
        self, role: str, role_matches: list[int], column_names: Sequence[object]
    ) -> Sequence[str]:
        """Return the names of the columns that `role` spans, or none if it has a single column."""
        if role in self.selected:
            return self.selected[role] if len(self.selected[role]) > 1 else ()
        names = {
            index: name
            for index, name in enumerate(map(str, column_names))
            if re.fullmatch(rf"{role}\.[^\W\d]\w*", name)
            and (role == "action" or _find_next_columns(column_names, name))
        }
        # A lone "state.id" is a spelling of "state", not a field.
        return list(names.values()) if set(role_matches) < names.keys() else ()

    def _match_next_fields(
        self, state_columns: Mapping[str, str], column_names: Sequence[object]
    ) -> _Matches:
        """Match the fields of the next state: by their names if possible, or else in order."""
        matches = [_find_next_columns(column_names, name) for name in state_columns.values()]
        if names := self.selected.get("next_state"):
            selected_matches = [find_columns(column_names, name) for name in names]
            if len(names) == len(matches) and sorted(selected_matches) != sorted(matches):
                matches = selected_matches
        return {
            f"next_state.{field}": indices
            for field, indices in zip(state_columns, matches, strict=True)
        }


def get_base_role(role: str) -> str:
    """Remove the field from a role: "state.stock" becomes "state"."""
    return role.partition(".")[0]


def normalize_column_name(name: object) -> str:
    """Lowercase `name`, and remove bracketed text, whitespace and most punctuation.

    Primes and logical negations are kept, since they change the meaning.
    """
    text = str(name).lower().translate(_NORMALIZE_PRIMES)
    # T(s, a, s') is the probability, whereas a T without arguments may be the time.
    text = re.sub(r"(?s)^\s*t\s*\(.*,.*\)\s*$", "p", text)
    return re.sub(r"(?s)\(.*\)|\[.*\]|[^\w'~!\u00ac]|[~!](?!\w)|_", "", text)


def find_columns(column_names: Sequence[object], name: object) -> list[int]:
    """Return the indices of the columns called `name`.

    An exact match takes precedence over one that ignores case, whitespace and units.
    """
    for normalize in (lambda text: str(text).strip(), normalize_column_name):
        key = normalize(name)
        if indices := [index for index, cell in enumerate(column_names) if normalize(cell) == key]:
            return indices
    return []


def _search_names(names: Iterable[str], pattern: str, skipped: Collection[int] = ()) -> list[int]:
    is_match = re.compile(pattern).fullmatch
    return [index for index, name in enumerate(names) if index not in skipped and is_match(name)]


def _find_next_columns(column_names: Sequence[object], state_column: str) -> list[int]:
    """Return the columns that hold the next value of `state_column`, such as next_x for x."""
    if exact_matches := _search_names(map(str, column_names), re.escape(f"next_{state_column}")):
        return exact_matches
    name = re.escape(normalize_column_name(state_column))
    pattern = rf"(next|new|to){name}|{name}('|next|new)"
    return _search_names(map(normalize_column_name, column_names), pattern)


def _make_field_names(role: str, column_names: Sequence[str]) -> list[str]:
    """Convert column names to distinct field names that are valid in a named tuple."""
    field_names: list[str] = []
    for index, column_name in enumerate(column_names):
        name = re.sub(r"\W+", "_", column_name.removeprefix(f"{role}.")).strip("_")
        is_valid = name.isidentifier() and not keyword.iskeyword(name) and name not in field_names
        field_names.append(name if is_valid else f"field_{index}")
    return field_names
