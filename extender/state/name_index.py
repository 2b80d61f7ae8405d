"""Finds the rows of hundreds of node names at once."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

UNKNOWN_ROW = 0
_ABOVE_ALL = np.iinfo(np.int64).max


class NameIndex:
    """It goes by each name's 64-bit hash, which Python keys at random in every process.

    A dict would also compare the names, which lie all over the heap: a cache miss each. Bind does use one.
    """

    def __init__(self, rows: Mapping[str, int]) -> None:
        hashes = np.array([*map(hash, rows), _ABOVE_ALL], np.int64)
        order = hashes.argsort()
        self._hashes, self._rows = hashes[order], np.array([*rows.values(), UNKNOWN_ROW], np.intp)[order]

    def rows_of(self, names: Collection[str]) -> NDArray[np.intp]:
        hashes = np.fromiter(map(hash, names), np.int64, len(names))
        places = self._hashes.searchsorted(hashes)
        return np.where(self._hashes[places] == hashes, self._rows[places], UNKNOWN_ROW)
