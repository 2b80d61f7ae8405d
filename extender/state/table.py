"""The columns of all known nodes. Row numbers never leave this file."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo
from extender.state.name_index import NameIndex

_MAX_VIEWS = 8


@dataclass(slots=True)
class _View:
    columns: Columns
    outdated: set[str]


class Table:
    """Rows are rewritten when next read, so a burst of events on one node costs one write.

    Which promises of room count against a pod depends on its priority. So beside the plain columns there is
    a view for each priority that is asked about, and a request does not pay for the promises.
    """

    def __init__(self, node_info: Callable[[str, float | None], NodeInfo | None]) -> None:
        """`node_info` gives a node with the promises of that priority and above, or with none."""
        self._node_info = node_info
        self._plain = _View(Columns.of([None]), set())
        self._views: dict[float, _View] = {}
        self._generations = np.zeros(1, np.int64)
        self._rows: dict[str, int] = {}
        self._index: NameIndex | None = None  # made anew once it is needed
        self._names = [""]
        self._free_rows: list[int] = []
        # It grows with each rewritten plain row.
        self.generation = 0

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return list(self._rows)

    def add(self, name: str) -> None:
        if name in self._rows:
            return
        if not self._free_rows:
            length = len(self._names)
            self._views.clear()
            self._plain.columns.grow(2 * length)
            self._generations = np.pad(self._generations, (0, length))
            self._names += [""] * length
            self._free_rows = list(reversed(range(length, 2 * length)))
        self._rows[name] = row = self._free_rows.pop()
        self._names[row], self._index = name, None

    def remove(self, name: str) -> None:
        if (row := self._rows.pop(name, None)) is not None:
            self._free_rows.append(row)
            self._generations[row], self._index = 0, None
            for view in (self._plain, *self._views.values()):
                view.outdated.discard(name)

    def outdate(self, name: str) -> None:
        if name in self._rows:
            self._plain.outdated.add(name)
            for view in self._views.values():
                view.outdated.add(name)

    def outdate_promises(self, names: Iterable[str]) -> None:
        """This does not count as a change for `changed_since`."""
        known = self._rows.keys() & names
        for view in self._views.values():
            view.outdated |= known

    def refresh(self) -> None:
        while self._plain.outdated:
            name = self._plain.outdated.pop()
            self.generation += 1
            self._generations[self._rows[name]] = self.generation
            self._plain.columns.write(self._rows[name], self._node_info(name, None))

    def plain(self) -> Columns:
        self.refresh()
        return self._plain.columns

    def view(self, priority: float, promised: Iterable[str]) -> Columns:
        """`promised` has the nodes where any room is promised."""
        view = self._views.pop(priority, None) or _View(self.plain().copy(), self._rows.keys() & promised)
        self._views[priority] = view
        if len(self._views) > _MAX_VIEWS:
            del self._views[next(iter(self._views))]
        while view.outdated:
            name = view.outdated.pop()
            view.columns.write(self._rows[name], self._node_info(name, priority))
        return view.columns

    def take(
        self, columns: Columns, names: Sequence[str], with_cards: bool, special: Collection[str]
    ) -> tuple[Columns, list[int]]:
        """A copy of these nodes' columns, and the positions in `names` of those that are `special`."""
        rows = self._rows_of(names)
        positions = np.flatnonzero(np.isin(rows, self._rows_of(special))).tolist() if special else []
        return columns.take(rows, with_cards), positions

    def changed_since(self, generation: int) -> list[str]:
        self.refresh()
        return [self._names[row] for row in np.flatnonzero(self._generations > generation).tolist()]

    def _rows_of(self, names: Collection[str]) -> NDArray[np.intp]:
        self._index = self._index or NameIndex(self._rows)
        return self._index.rows_of(names)
