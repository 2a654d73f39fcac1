"""Output of figures to files. matplotlib is slow to import, so it is imported lazily."""

from pathlib import Path

lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.backend_bases import FigureCanvasBase

from mdp_gym.formats.atomic_write import check_writable, open_atomic_writer
from mdp_gym.utils.text_formatting import format_label

_DPI = 130


def use_headless_backend() -> None:
    """Make matplotlib draw without opening a window."""
    pyplot.switch_backend("agg")


def check_figure_path(path: Path | None) -> None:
    """Raise if a figure cannot be written to `path`. Call this before any long computation."""
    if path is None:
        return
    check_writable(path)
    if _get_format(path) not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path}: the format {path.suffix} is unsupported; use .png, .svg or .pdf")


def save_figure(ax: Axes, path: Path, *, quiet: bool = False) -> None:
    """Write the figure of `ax` to `path` and close it. Print the path unless `quiet` is set."""
    figure = ax.figure.canvas.figure  # the root figure, even if `ax` is in a subfigure
    with open_atomic_writer(path) as file:
        figure.savefig(file, format=_get_format(path), dpi=_DPI)
    pyplot.close(figure)
    if not quiet:
        print(f"wrote {format_label(path, 1000)}")


def _get_format(path: Path) -> str:
    return path.suffix.removeprefix(".").lower() or "png"
