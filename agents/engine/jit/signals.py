"""Defer Ctrl-C while numba initializes itself or accesses its cache.

numba fills global registries as its modules are imported. If an exception aborts an import, the
next attempt registers the same entries again and fails, for the rest of the process.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_sigint() -> Iterator[None]:
    """Deliver a SIGINT that arrives within the context only when the context exits."""
    handler = signal.getsignal(signal.SIGINT)
    # Only a Python handler can raise an exception, and it runs in the main thread.
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pending_signals: set[int] = set()
    signal.signal(signal.SIGINT, lambda number, frame: pending_signals.add(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending_signals:
            signal.raise_signal(signal.SIGINT)
