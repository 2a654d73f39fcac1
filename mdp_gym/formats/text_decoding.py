"""Read a text file as UTF-8, detecting or verifying its encoding."""

import codecs
import gzip
import zlib

lazy from bs4.dammit import UnicodeDammit

from ..utils.argument_checks import ModelError, check_size
from ..utils.type_aliases import FilePath
from .file_formats import CSV

MAX_FILE_BYTES = 300_000_000
_DEFAULT_ENCODINGS = ("utf-8", "cp1252")


def read_as_utf8(path: FilePath, encoding: str | None) -> bytes:
    """Return the contents of `path`, decompressed if it is gzip, and transcoded to UTF-8.

    A byte order mark determines the encoding. Without one, the file must be valid in `encoding`
    or, if that is None, in UTF-8 or Windows-1252. Any other guess could merge distinct labels.
    """
    try:
        allowed_encodings = [codecs.lookup(encoding).name] if encoding else list(_DEFAULT_ENCODINGS)
    except LookupError:
        raise ModelError(
            f"unknown encoding {encoding!r}; expected a codec name such as cp932"
        ) from None
    data = _read_bytes(path)
    if encoding is None and data.isascii() and b"\0" not in data:
        return data
    decoded = UnicodeDammit(data, user_encodings=allowed_encodings)
    text = decoded.unicode_markup or ""
    detected_encoding = decoded.original_encoding or allowed_encodings[0]
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise ModelError(
            f"{path}, line {line_number}: the file is not plain text. Save it as CSV UTF-8 or, if "
            "it is a workbook, give it the suffix .xlsx and use read_excel"
        )
    has_bom = bool(decoded.detector.sniffed_encoding)
    is_guess = not has_bom and codecs.lookup(detected_encoding).name not in allowed_encodings
    if text and (decoded.contains_replacement_characters or is_guess):
        raise ModelError(
            f"{path} is not valid {' or '.join(allowed_encodings)}. Specify its encoding with "
            "encoding= or --encoding (for example, cp932 for Shift-JIS), or save it as CSV UTF-8"
        )
    return data if detected_encoding == "utf-8" and not has_bom else text.encode()


def _read_bytes(path: FilePath) -> bytes:
    with open(path, "rb") as file:
        is_compressed = file.peek().startswith(CSV.signatures)
        try:
            data = (gzip.GzipFile(fileobj=file) if is_compressed else file).read(MAX_FILE_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ModelError(f"{path} is a truncated or corrupt gzip file ({error})") from None
    check_size(f"or more bytes in {path}", len(data), MAX_FILE_BYTES)
    return data
