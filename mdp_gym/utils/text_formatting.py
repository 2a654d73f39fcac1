"""Format user-defined labels and tables as plain text."""

from collections.abc import Container, Sequence
from itertools import takewhile


def format_label(label: object, width: int = 60) -> str:
    """Return `str(label)` with non-printable characters escaped, truncated to `width`."""
    text = "".join(
        character if character.isprintable() else repr(character)[1:-1]
        for character in str(label)[: width + 1]
    )
    return text if len(text) <= width else text[: width - 3] + "..."


def format_label_list(labels: Sequence[object], max_count: int = 10) -> str:
    """Return the `repr` of the first `max_count` labels, separated by commas."""
    text = ", ".join(format_label(repr(label)) for label in labels[:max_count])
    return text if len(labels) <= max_count else f"{text}, ..."


def format_columns(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Return one line per row, with cells padded to the width of their column.

    Columns are left-aligned unless their index is in `right_aligned`.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[index]) if index in right_aligned else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def abbreviate_labels(labels: Sequence[object], width: int) -> list[str]:
    """Apply `format_label` to each label, and disambiguate results that collide.

    Colliding labels have their common prefix elided. If they still collide, each gets its index
    as a suffix.
    """
    indices_by_name: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        indices_by_name.setdefault(format_label(label, width), []).append(index)
    names = [""] * len(labels)
    for name, indices in indices_by_name.items():
        if len(indices) == 1:
            names[indices[0]] = name
            continue
        texts = _shorten_common_prefix([str(labels[index]) for index in indices], width // 3)
        abbreviations = [format_label(text, width) for text in texts]
        has_collision = len(set(abbreviations)) < len(abbreviations)
        for index, abbreviation in zip(indices, abbreviations, strict=True):
            names[index] = f"{abbreviation} #{index}" if has_collision else abbreviation
    return names


def _shorten_common_prefix(texts: list[str], context_length: int) -> list[str]:
    """Replace the middle of the common prefix with an ellipsis.

    Keep its first `context_length` characters, and at most as many of its last word.
    """
    aligned_characters = zip(*texts, strict=False)
    prefix_length = len(list(takewhile(lambda column: len(set(column)) == 1, aligned_characters)))
    prefix = texts[0][:prefix_length]
    suffix_start = max(prefix.rfind(" ") + 1, prefix.rfind("_") + 1, prefix_length - context_length)
    if suffix_start <= context_length:
        return texts
    return [f"{text[:context_length]}...{text[suffix_start:]}" for text in texts]
