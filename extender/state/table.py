"""The columns of all known nodes. Row numbers never leave this file."""

from collections.abc import Callable, Collection, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo

_UNKNOWN_ROW = 0


class Table:
    """Rows are rewritten when next read, so a burst of events on one node costs one write."""

    def __init__(self, node_info: Callable[[str], NodeInfo | None]) -> None:
        self._node_info = node_info
        self._columns = Columns.of([None])
        self._generations = np.zeros(1, np.int64)
        self._rows: dict[str, int] = {}
        self._names = [""]
        self._free_rows: list[int] = []
        self._outdated: set[str] = set()
        # It grows with each rewritten row.
        self.generation = 0

    def names(self) -> list[str]:
        return list(self._rows)

    def add(self, name: str) -> None:
        if name in self._rows:
            return
        if not self._free_rows:
            length = len(self._names)
            self._columns.grow(2 * length)
            self._generations = np.pad(self._generations, (0, length))
            self._names += [""] * length
            self._free_rows = list(reversed(range(length, 2 * length)))
        self._rows[name] = row = self._free_rows.pop()
        self._names[row] = name

    def remove(self, name: str) -> None:
        if (row := self._rows.pop(name, None)) is not None:
            self._free_rows.append(row)
            self._generations[row] = 0
            self._outdated.discard(name)

    def outdate(self, name: str) -> None:
        if name in self._rows:
            self._outdated.add(name)

    def refresh(self) -> None:
        while self._outdated:
            name = self._outdated.pop()
            self.generation += 1
            self._generations[self._rows[name]] = self.generation
            self._columns.write(self._rows[name], self._node_info(name))

    def take(
        self, names: Sequence[str], with_cards: bool, special: Collection[str]
    ) -> tuple[Columns, list[int]]:
        """A copy of these nodes' columns, and the positions in `names` of those that are `special`."""
        self.refresh()
        rows = self._rows_of(names)
        positions = np.flatnonzero(np.isin(rows, self._rows_of(special))).tolist() if special else []
        return self._columns.take(rows, with_cards), positions

    def changed_since(self, generation: int) -> list[str]:
        self.refresh()
        return [self._names[row] for row in np.flatnonzero(self._generations > generation).tolist()]

    def _rows_of(self, names: Collection[str]) -> NDArray[np.intp]:
        return np.fromiter(map(self._rows.get, names, repeat(_UNKNOWN_ROW)), np.intp, len(names))
