"""The columns of all known nodes, and which row is whose."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from extender.rules.claims import Load
from extender.rules.columns import Columns, NodeState, Rows

UNKNOWN_ROW = 0


class Table:
    """Rows are rewritten when next read, so a burst of events on one node costs one write."""

    def __init__(self, state_of: Callable[[str], NodeState]) -> None:
        self._state_of = state_of
        self._columns = Columns.of([(None, Load())])
        self._versions = np.zeros(1, np.int64)
        self._free_rows: list[int] = []
        self._outdated: set[str] = set()
        self.rows: dict[str, int] = {}
        self.names = [""]
        self.version = 0

    def add(self, name: str) -> None:
        if name in self.rows:
            return
        if not self._free_rows:
            length = len(self.names)
            self._columns.grow(2 * length)
            self._versions = np.pad(self._versions, (0, length))
            self.names += [""] * length
            self._free_rows = list(reversed(range(length, 2 * length)))
        self.rows[name] = row = self._free_rows.pop()
        self.names[row] = name

    def remove(self, name: str) -> None:
        if (row := self.rows.pop(name, None)) is not None:
            self._free_rows.append(row)
            self._versions[row] = 0
            self._outdated.discard(name)

    def outdate(self, name: str) -> None:
        if name in self.rows:
            self._outdated.add(name)

    def refresh(self) -> None:
        while self._outdated:
            name = self._outdated.pop()
            self.version += 1
            self._versions[self.rows[name]] = self.version
            self._columns.write(self.rows[name], *self._state_of(name))

    def rows_of(self, names: Sequence[str]) -> Rows:
        return np.fromiter(map(self.rows.get, names, repeat(UNKNOWN_ROW)), np.intp, len(names))

    def take(self, rows: Rows, with_room: bool) -> Columns:
        self.refresh()
        return self._columns.take(rows, with_room)

    def changed_since(self, version: int) -> list[str]:
        self.refresh()
        return [self.names[row] for row in np.flatnonzero(self._versions > version).tolist()]
