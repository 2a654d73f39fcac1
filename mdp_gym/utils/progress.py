"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

lazy from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

# Called as `callback(completed, total, iteration)`. An iteration of 0 is not displayed.
ProgressCallback = Callable[[int, int, int], None]

_DISABLED_BAR = nullcontext()


def show_progress_bar(title: str, enabled: bool) -> AbstractContextManager[ProgressCallback | None]:
    """Return a context manager that yields a progress callback, or None if not `enabled`."""
    return _render_progress_bar(title) if enabled else _DISABLED_BAR


@contextmanager
def _render_progress_bar(title: str) -> Iterator[ProgressCallback]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=console.is_terminal, redirect_stdout=False
    ) as progress:
        task_id = progress.add_task(title, total=None)

        def report_progress(completed: int, total: int, iteration: int) -> None:
            description = f"{title}, iteration {iteration}" if iteration else title
            progress.update(task_id, completed=completed, total=total, description=description)

        yield report_progress
        progress.update(task_id, completed=1, total=1, description=title)
