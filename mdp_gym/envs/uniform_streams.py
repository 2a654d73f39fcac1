"""Buffered random number streams for the sub-environments of a vector env."""

from itertools import batched

import numpy as np
from gymnasium.utils import seeding

from ..utils.type_aliases import Floats, Indices

# The buffer holds about this many numbers in total, within the bounds per stream below.
_TARGET_BUFFER_SIZE = 2**21
_MIN_BLOCK_LENGTH = 32
_MAX_BLOCK_LENGTH = 1024
# Streams that are refilled together, so that their transposition stays in the CPU cache.
_REFILL_BATCH_SIZE = 32


class UniformStreams:
    """Independent streams of uniform numbers in [0, 1), generated in blocks.

    Each stream yields the numbers that `np_random.random()` of an env with the same seed would, so
    results equal those of `SyncVectorEnv`.

    Args:
        stream_count: Number of streams.
    """

    def __init__(self, stream_count: int) -> None:
        self._generators: dict[int, np.random.Generator] = {}
        block_length = max(_TARGET_BUFFER_SIZE // stream_count, _MIN_BLOCK_LENGTH)
        block_length = min(block_length, _MAX_BLOCK_LENGTH)
        # One column per stream, so that `draw_all` reads consecutive memory.
        self._buffer = np.empty((block_length, stream_count))
        self._cursors = np.arange(stream_count)  # flat index of each stream's next number
        self._min_buffered_count = block_length  # a lower bound over the streams

    def initialize_stream(self, index: int, seed: int | None) -> None:
        """Seed stream `index`. With no `seed`, continue it, or seed a new one from OS entropy."""
        if seed is not None or index not in self._generators:
            self._generators[index], _ = seeding.np_random(seed)
            self._buffer[:, index] = self._generators[index].random(len(self._buffer))
            self._cursors[index] = index

    def draw_all(self) -> Floats:
        """Return the next number of every stream. All of them must be initialized."""
        self._reserve_draw()
        uniforms = self._buffer.take(self._cursors)
        self._cursors += len(self._cursors)
        return uniforms

    def draw_selected(self, indices: Indices) -> Floats:
        """Return the next number of the distinct streams `indices`, and advance only those."""
        self._reserve_draw()
        cursors = self._cursors[indices]
        self._cursors[indices] = cursors + len(self._cursors)
        return self._buffer.take(cursors)

    def _reserve_draw(self) -> None:
        """Ensure that every stream has a buffered number."""
        if not self._min_buffered_count:
            self._refill_buffer()
        self._min_buffered_count -= 1

    def _refill_buffer(self) -> None:
        block_length, stream_count = self._buffer.shape
        kept_counts = (block_length - self._cursors // stream_count).tolist()
        rows = np.zeros((_REFILL_BATCH_SIZE, block_length))
        for batch in batched(range(stream_count), _REFILL_BATCH_SIZE, strict=False):
            for index, row in zip(batch, rows, strict=False):
                if kept_count := kept_counts[index]:
                    row[:kept_count] = self._buffer[-kept_count:, index]
                    row = row[kept_count:]
                if generator := self._generators.get(index):
                    generator.random(out=row)
            self._buffer[:, batch[0] : batch[-1] + 1] = rows[: len(batch)].T
        self._cursors %= stream_count
        self._min_buffered_count = block_length
