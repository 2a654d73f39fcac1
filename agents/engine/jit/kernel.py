"""Kernels: loops over arrays that are interpreted until compiling them is cheaper.

A small problem takes milliseconds to interpret, whereas compilation takes seconds. A kernel
therefore starts as Python. A call that exceeds the time limits is interrupted, rolled back, and
repeated in compiled form.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import ClassVar

from . import interpreter
from .signals import defer_sigint
from .source_digest import compute_source_digest
lazy from . import compiler

# Limits on the interpreted time of all kernels together. Beyond the first, a kernel is loaded from
# the disk cache if it is there. Beyond the second, it is compiled.
_LOAD_THRESHOLD_SECONDS = 0.25
_COMPILE_THRESHOLD_SECONDS = 2.0
# A kernel whose own interpreted time is below this does not repay compilation.
_MIN_KERNEL_SECONDS = 0.1
# Larger arguments would exceed the time limits, and are too expensive to copy for a rollback.
_MAX_INTERPRETED_BYTES = 16 * 2**20

_dispatcher_lock = Lock()


class Kernel[**Parameters, Result]:
    """A function that is interpreted at first, and compiled when that is cheaper.

    The function must not allocate, and may modify only the arrays and random generators among its
    arguments.

    Attributes:
        total_interpreted_seconds: The time spent interpreting all kernels.
        is_eager: Whether all kernels are compiled on their first call.
        function: The Python function.
        interpreted_seconds: The time spent interpreting this kernel.
    """

    total_interpreted_seconds: ClassVar[float] = 0.0
    is_eager: ClassVar[bool] = False

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        interpreter.make_interruptible(function)
        # numba derives the names of its cache files from the qualified name.
        directory = Path(function.__code__.co_filename).parent
        function.__qualname__ += f"_{compute_source_digest(directory)}"
        self.function = function
        self.interpreted_seconds = 0.0
        self._dispatcher: Callable[Parameters, Result] | None = None

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Run the function, interpreted or compiled. Both give bit-identical results."""
        if self._dispatcher:
            return self._dispatcher(*args, **kwargs)
        if self._can_interpret((*args, *kwargs.values())):
            with suppress(interpreter.Interrupted):
                return self._interpret(args, kwargs)
        return self.get_dispatcher()(*args, **kwargs)

    def get_dispatcher(self) -> Callable[Parameters, Result]:
        """Return the compiled form of the function.

        Call this directly if threads share the arguments, because a rollback is then impossible.
        """
        with _dispatcher_lock, defer_sigint():
            self._dispatcher = self._dispatcher or compiler.create_dispatcher(self.function)
        return self._dispatcher

    def _can_interpret(self, arguments: tuple[object, ...]) -> bool:
        if Kernel.is_eager or self._should_compile(elapsed_seconds=0.0):
            return False
        if interpreter.count_array_bytes(arguments) > _MAX_INTERPRETED_BYTES:
            return False
        # Without interruption, a long call could not switch to compiled code.
        return interpreter.enable_interruption()

    def _interpret(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Result:
        start_time = perf_counter()

        def should_stop() -> bool:
            return self._should_compile(perf_counter() - start_time)

        try:
            return interpreter.interpret_function(self.function, args, kwargs, should_stop)
        finally:
            elapsed_seconds = perf_counter() - start_time
            self.interpreted_seconds += elapsed_seconds
            Kernel.total_interpreted_seconds += elapsed_seconds

    def _should_compile(self, elapsed_seconds: float) -> bool:
        """Return whether the time limits are exceeded, counting the current call's time so far."""
        total_seconds = Kernel.total_interpreted_seconds + elapsed_seconds
        if total_seconds < _LOAD_THRESHOLD_SECONDS:
            return False
        if self._is_cached_on_disk:
            return True
        return (
            total_seconds > _COMPILE_THRESHOLD_SECONDS
            and self.interpreted_seconds + elapsed_seconds > _MIN_KERNEL_SECONDS
        )

    @cached_property
    def _is_cached_on_disk(self) -> bool:
        with defer_sigint():
            return compiler.is_cached_on_disk(self.function)


def kernel[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Kernel[Parameters, Result]:
    """Decorate `function` as a `Kernel`, an entry point from Python into compiled code."""
    return Kernel(function)


@contextmanager
def compile_eagerly() -> Iterator[None]:
    """Compile each kernel on its first call within the context, without interpreting it first."""
    was_eager = Kernel.is_eager
    Kernel.is_eager = True
    try:
        yield
    finally:
        Kernel.is_eager = was_eager
