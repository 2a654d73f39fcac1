"""The `mdp-gym` command."""

import gc
import io
import logging
import os
import sys
import warnings

import gymnasium as gym
import typer

from .commands import app
from .output import print_diagnostic, strip_ansi_colors

# Errors that invalid input can cause. They are reported without a traceback.
_USER_ERRORS = (ValueError, OSError, OverflowError, MemoryError, gym.error.Error)
_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may be unable to encode a label
        sys.stdout.reconfigure(errors="backslashreplace")
    # The CSV reader reports decoding problems in more detail than bs4's warnings do.
    logging.getLogger("bs4").setLevel(logging.ERROR)
    # Garbage collection of numba's objects, at import and at exit, takes a third of a short run.
    gc.set_threshold(200_000)
    exit_status = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_status)


def run_command(arguments: list[str]) -> int:
    """Run one command, and report any user error as one line on standard error.

    Args:
        arguments: The command-line arguments, without the program name.

    Returns:
        The exit status.
    """
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            return int(app(arguments or ["--help"], "mdp-gym", standalone_mode=False) or 0)
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Redirect it, or the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_FAILURE
    except typer.Abort:
        return _EXIT_INTERRUPTED
    except typer.TyperException as error:
        print_diagnostic(_format_usage_error(error))
        return _EXIT_USAGE
    except _USER_ERRORS as error:
        print_diagnostic(str(error) or type(error).__name__)
        return _EXIT_FAILURE


def _format_usage_error(error: typer.TyperException) -> str:
    message = error.format_message()
    # typer omits the value that failed validation; pydantic's error, which is the cause, has it.
    if list_errors := getattr(error.__cause__, "errors", None):
        message += f", got {list_errors()[0]['input']!r}"
    return f"{message} (see --help)"


def _print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    text = strip_ansi_colors(str(message)).replace("WARN: ", "")  # Gymnasium adds both
    print_diagnostic(f"warning: {text}")
