"""Detect labels that are probably misspellings of other labels."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np

from ..builders.labelled_rows import LabelledRows
from ..model import Model, expand_offsets
from ..validation import RowError

# Soft hyphen, zero-width space, directional marks and byte order mark.
_REMOVE_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\ufeff"))
# Shorter words are often codes that differ by one letter, such as the ratings AAA and AA.
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_DIFFERENCE = "only in case, whitespace, final punctuation or Unicode form"
_HINT = "use one spelling or, if they are distinct, rename one"


def check_state_spelling(model: Model, has_explicit_start: bool) -> None:
    """Raise `RowError` if a state that is never entered is a near-duplicate of another.

    A start state counts as entered only if `has_explicit_start`, because the default start is the
    first row's state, which may itself be the misspelling.
    """
    is_entered = model.ends | ((model.start > 0) & has_explicit_start)
    source_state = expand_offsets(model.choice_offsets).repeat(np.diff(model.outcome_offsets))
    is_entered[model.next_state[model.next_state != source_state]] = True
    unentered_labels = (model.states[state] for state in np.flatnonzero(~is_entered).tolist())
    if pair := _find_near_duplicate(unentered_labels, model.states):
        suspect, label = pair
        reason = f"no transition enters it, and it differs from {label!r} {_DIFFERENCE}"
        raise RowError(suspect, None, reason, _HINT)


def check_action_spelling(rows: LabelledRows) -> None:
    """Raise `RowError` if two actions are near-duplicates.

    A table of counts needs this, since a misspelling there does not change any probability sum.
    """
    actions, _ = rows.action.factorize()
    if pair := _find_near_duplicate(actions, actions):
        suspect, label = pair
        state = rows.state[int(rows.action.match_value(suspect).argmax())]
        raise RowError(state, suspect, f"the action differs from {label!r} {_DIFFERENCE}", _HINT)


def check_source_spelling(rows: LabelledRows, start_labels: Iterable[Hashable]) -> None:
    """Raise `RowError` if a state that is never a next state is one letter from one that is.

    A table of counts needs this, since a misspelling there does not change any probability sum.
    `start_labels` are exempt.
    """
    next_states, _ = rows.next_state.factorize()
    known_labels = {*next_states, *start_labels}
    suspect_by_variant = {
        variant: label
        for label in rows.state.factorize()[0]
        if label not in known_labels
        for variant in _list_deletion_variants(label)
    }
    if not suspect_by_variant:
        return
    for label in next_states:
        for variant in _list_deletion_variants(label):
            if variant in suspect_by_variant:
                reason = f"it is never a next_state, and may be a misspelling of {label!r}"
                hint = "correct it or, if they are distinct, add a row that enters it with count 0"
                raise RowError(suspect_by_variant[variant], None, reason, hint)


def _list_deletion_variants(label: Hashable) -> list[Hashable]:
    """Return `label`, and each result of deleting a noninitial letter from one of its long words.

    Labels that differ by one insertion, substitution or transposition there share a variant.
    """
    if isinstance(label, tuple):
        return [
            (*label[:index], variant, *label[index + 1 :])
            for index, field in enumerate(label)
            for variant in _list_deletion_variants(field)
        ]
    if not isinstance(label, str):
        return [label]
    deletions = [
        label[:index] + label[index + 1 :]
        for word in _LONG_WORD.finditer(label)
        for index in range(word.start() + 1, word.end())
    ]
    return [label, *deletions]


def diagnose_spelling(rows: LabelledRows, error: RowError) -> str | None:
    """Return a hint if the state or the action in `error` has a near-duplicate, or else None."""
    states = [*rows.state.factorize()[0], *rows.next_state.factorize()[0]]
    actions, _ = rows.action.factorize()
    for suspect, labels in ((error.state, states), (error.action, actions)):
        if pair := _find_near_duplicate([suspect], labels):
            return f"{pair[0]!r} differs from {pair[1]!r} {_DIFFERENCE}; {_HINT}"
    return None


def _find_near_duplicate(
    suspects: Iterable[Hashable], labels: Iterable[Hashable]
) -> tuple[Hashable, Hashable] | None:
    """Return one of `suspects`, and another of `labels` with the same normalized form."""
    suspect_by_key = {
        _normalize_label(label): label
        for label in suspects
        if isinstance(label, str) or hasattr(label, "_fields")
    }
    if not suspect_by_key:
        return None
    for label in labels:
        suspect = suspect_by_key.get(_normalize_label(label), label)
        if suspect != label:
            return suspect, label
    return None


def _normalize_label(label: Hashable) -> Hashable:
    if isinstance(label, str):
        if not label.isascii():
            label = unicodedata.normalize("NFKC", label).translate(_REMOVE_INVISIBLE)
        return "".join(label.casefold().split()).rstrip(".,;:") or label
    if isinstance(label, tuple) and hasattr(label, "_fields"):
        return tuple(map(_normalize_label, label))
    return label
