"""Identify the format of a file, so that an error can say how to read or convert it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..utils.argument_checks import ModelError
from ..utils.type_aliases import FilePath

_SIGNATURE_BYTES = 16


class FileFormat(NamedTuple):
    """A file format.

    Attributes:
        description: Its name with an article, as in "a MATLAB file".
        hint: How to get a model from such a file.
        suffixes: Its file name suffixes, in lowercase.
        signatures: The bytes with which such a file can start.
    """

    description: str
    hint: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()


CSV = FileFormat(
    "a CSV file",
    "Read it with read_csv",
    (".csv", ".tsv", ".txt", ".gz"),
    (b"\x1f\x8b",),
)
XLSX = FileFormat(
    "an Excel workbook",
    "Read it with read_excel or, on the command line, give it the suffix .xlsx",
    (".xlsx", ".xlsm"),
)
PARQUET = FileFormat(
    "a Parquet file",
    "Read it with read_parquet or, on the command line, give it the suffix .parquet",
    (".parquet", ".pq"),
    (b"PAR1",),
)
NPZ = FileFormat(
    "a NumPy archive",
    "Read it with load if mdp_gym.save wrote it, or else pass its arrays to from_matrices",
    (".npz",),
)
SUPPORTED_FORMATS = (CSV, XLSX, PARQUET, NPZ)
_UNSUPPORTED_FORMATS = (
    FileFormat(
        "a MATLAB file",
        "Load its arrays with scipy.io.loadmat, and pass them to from_matrices",
        (".mat",),
        (b"MATLAB ",),
    ),
    FileFormat(
        "a PRISM or Storm explicit model",
        "Write its transitions and rewards as one CSV file with the header "
        "state,action,next_state,probability,reward",
        (".tra", ".sta", ".lab", ".srew", ".trew", ".drn"),
    ),
    FileFormat(
        "a model in a modeling language",
        "Export its transitions and rewards as a CSV file with one row per outcome",
        (".prism", ".pm", ".nm", ".jani", ".rddl", ".pomdp", ".mdp"),
    ),
    FileFormat(
        "a JSON file",
        "Parse it with the json module, and pass one record per outcome to from_transitions",
        (".json", ".jsonl", ".ndjson"),
    ),
    FileFormat(
        "a YAML, TOML or XML file",
        "Parse it, and pass one record per outcome to from_transitions",
        (".yaml", ".yml", ".toml", ".xml"),
        (b"<?xml",),
    ),
    FileFormat(
        "a NumPy array",
        "Load it with numpy.load, and pass it to from_matrices",
        (".npy",),
        (b"\x93NUMPY",),
    ),
    FileFormat(
        "a pickle, which can execute code when loaded",
        "If you trust it, unpickle it yourself, and store the model with mdp_gym.save",
        (".pkl", ".pickle"),
        (b"\x80\x04\x95", b"\x80\x05\x95"),
    ),
    FileFormat(
        "an .xls, .xlsb, .ods, .numbers or encrypted spreadsheet",
        "Save it as CSV, or as .xlsx without a password",
        (".xls", ".xlsb", ".ods", ".numbers"),
        (b"\xd0\xcf\x11\xe0",),
    ),
    FileFormat(
        "an Arrow, HDF5, SQLite, R, SAS, SPSS or Stata data file",
        "Load it as a DataFrame and pass that to from_transitions, or export it as CSV",
        (
            *(".arrow", ".feather", ".h5", ".hdf5", ".db", ".sqlite"),
            *(".rds", ".rdata", ".sas7bdat", ".sav", ".dta"),
        ),
        (b"ARROW1", b"\x89HDF", b"SQLite format"),
    ),
    FileFormat(
        "a zip, tar, bzip2, xz or Zstandard archive",
        "Extract the table, which may be compressed with gzip. If this is a workbook, give it the "
        "suffix .xlsx and use read_excel",
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst"),
        (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"),
    ),
    FileFormat(
        "a Python module",
        "On the command line, name its class or function, as in shop.py:Inventory",
        (".py",),
    ),
)
_FORMATS = (*SUPPORTED_FORMATS, *_UNSUPPORTED_FORMATS)


def get_format_by_suffix(path: FilePath) -> FileFormat | None:
    """Return the format that the suffix of `path` denotes, or None if it is unknown."""
    path = Path(path)
    suffix = path.suffix.lower()
    candidates = [file_format for file_format in _FORMATS if suffix in file_format.suffixes]
    inner_format = get_format_by_suffix(path.stem) if suffix == ".gz" else None
    if inner_format in _UNSUPPORTED_FORMATS:
        return inner_format
    return next(iter(candidates), None)


@contextmanager
def report_format_mismatch(path: FilePath, expected: FileFormat) -> Iterator[None]:
    """Replace a `ModelError` from the block with one that names the format, if that is the cause.

    The format is examined only after a failure, so a readable file may have any name.
    """
    try:
        yield
    except ModelError:
        actual = _identify_format(Path(path))
        if actual is None or actual is expected:
            raise
        support = f"not {expected.description}"
        if actual not in SUPPORTED_FORMATS:
            support = "a format that mdp-gym does not read"
        raise ModelError(f"{path} is {actual.description}, {support}. {actual.hint}") from None


def _identify_format(path: Path) -> FileFormat | None:
    by_suffix = get_format_by_suffix(path)
    if by_suffix in _UNSUPPORTED_FORMATS or not path.is_file():  # a pipe cannot be read twice
        return by_suffix
    with path.open("rb") as file:
        prefix = file.read(_SIGNATURE_BYTES)
    by_signature = (
        file_format for file_format in _FORMATS if prefix.startswith(file_format.signatures)
    )
    return next(by_signature, by_suffix)
