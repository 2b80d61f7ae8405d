"""Every node's offer and every live pod's claim, with totals for each node."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from extender.ledger.freshness import Freshness
from extender.ledger.table import Table
from extender.objects import Budget, Node, Selector
from extender.rules.claims import Claim, Load
from extender.rules.columns import Columns, NodeState, Rows
from extender.rules.offers import Offer, offer_of


@dataclass(slots=True)
class _Account:
    """It outlives its Node for as long as pods remain."""

    node: Node | None = None
    offer: Offer | None = None
    load: Load = field(default_factory=Load)
    pods: dict[str, Claim] = field(default_factory=dict)


@dataclass(slots=True)
class View:
    """A copy of some nodes' columns, as they stand for one pod."""

    columns: Columns
    rows: Rows
    version: int


_EMPTY = _Account()


class Ledger:
    """Each method is atomic. Hold `lock` to join several into one step, but never across I/O."""

    def __init__(self, pool: Selector | None = None, freshness: Freshness | None = None) -> None:
        self.lock = threading.RLock()
        self.pool = pool
        self.pooled = pool is not None
        self.freshness = freshness or Freshness()
        self._accounts: dict[str, _Account] = {}
        self._table = Table(self.state)
        self._reported: dict[str, dict[str, str]] = {}
        self._budgets: dict[str, Budget] = {}
        self._pods: dict[str, Claim] = {}
        # Binds that the watch has not shown yet. They override what it last said of the pod.
        self._reserved: dict[str, Claim] = {}
        self._unbound: dict[str, Claim] = {}
        self._nominees: dict[str, dict[str, Claim]] = {}

    # What sources tell us. A relist drops the keys that it does not meet again.

    def put_node(self, node: Node) -> None:
        name = node.metadata.name
        with self.lock:
            offer = self.offer(node)
            account = self._account(name)
            account.node = node
            if offer != account.offer:
                account.offer = offer
                self._table.add(name)
                self._table.outdate(name)

    def drop_node(self, name: str) -> None:
        with self.lock:
            account = self._account(name)
            account.node = account.offer = None
            self._table.remove(name)
            self._close_if_unused(name)

    def node_names(self) -> list[str]:
        with self.lock:
            return list(self._table.rows)

    def put_report(self, name: str, annotations: dict[str, str] | None) -> None:
        """The annotations of a node's CustomNodeResource, or None once that is gone."""
        with self.lock:
            if annotations is None:
                self._reported.pop(name, None)
            else:
                self._reported[name] = annotations
            if node := self._accounts.get(name, _EMPTY).node:
                self.put_node(node)

    def report_names(self) -> list[str]:
        with self.lock:
            return list(self._reported)

    def put_budget(self, key: str, budget: Budget | None) -> None:
        with self.lock:
            if budget is None:
                self._budgets.pop(key, None)
            else:
                self._budgets[key] = budget

    def budgets(self) -> dict[str, Budget]:
        with self.lock:
            return dict(self._budgets)

    def put_pod(self, claim: Claim) -> None:
        with self.lock:
            if self._pods.get(claim.uid) == claim:
                return
            self._uncount(claim.uid)
            self._pods[claim.uid] = claim
            if claim.node:
                self._reserved.pop(claim.uid, None)
            self._count(claim.uid)

    def drop_pod(self, uid: str) -> None:
        with self.lock:
            self._uncount(uid)
            self._pods.pop(uid, None)
            self._reserved.pop(uid, None)

    def pod_uids(self) -> list[str]:
        with self.lock:
            return [*self._pods, *self._reserved]

    def refresh(self) -> None:
        """Brings the columns up to date now, and not at the cost of the next request."""
        with self.lock:
            self._table.refresh()

    # Binds in flight

    def reserve(self, claim: Claim) -> None:
        with self.lock:
            self._uncount(claim.uid)
            self._reserved[claim.uid] = claim
            self._count(claim.uid)

    def release(self, uid: str) -> None:
        with self.lock:
            self._uncount(uid)
            self._reserved.pop(uid, None)
            self._count(uid)

    def is_reserved(self, uid: str) -> bool:
        return uid in self._reserved

    # Reading

    def claim(self, uid: str) -> Claim | None:
        with self.lock:
            return self._reserved.get(uid) or self._pods.get(uid)

    def unbound(self) -> list[Claim]:
        with self.lock:
            return list(self._unbound.values())

    def pods_on(self, name: str) -> list[Claim]:
        with self.lock:
            return list(self._accounts.get(name, _EMPTY).pods.values())

    def offer(self, node: Node) -> Offer:
        """What this Node object offers, given what Katalyst reports of it."""
        return offer_of(node, self._reported.get(node.metadata.name, {}), self.pool)

    def state(self, name: str, claim: Claim | None = None) -> NodeState:
        """For a given pod: less that pod itself, and with the room held against it for nominated pods."""
        with self.lock:
            account = self._accounts.get(name, _EMPTY)
            load = account.load
            if claim and claim.uid in account.pods:
                load = load.minus([account.pods[claim.uid]])
            if claim and name in self._nominees:
                load = load.plus(other for other in self._nominees[name].values() if other.goes_before(claim))
            return account.offer, load

    def states(
        self, names: Sequence[str], claim: Claim, nodes: dict[str, Node] | None = None
    ) -> dict[str, NodeState]:
        """Where `nodes` is given, those objects' annotations count, with the ledger's pods."""
        if nodes:
            return {name: (self.offer(nodes[name]), self.state(name, claim)[1]) for name in names}
        return {name: self.state(name, claim) for name in names}

    def view(self, names: Sequence[str], claim: Claim, nodes: dict[str, Node] | None = None) -> View:
        """What `states` gives, but from the columns that we keep."""
        with self.lock:
            table = self._table
            rows = table.rows_of(names)
            columns = table.take(rows, with_room=claim.share is not None)
            own = self.claim(claim.uid)
            special = [*self._nominees, own.node] if own and own.node else list(self._nominees)
            if special:
                for position in np.flatnonzero(np.isin(rows, table.rows_of(special))).tolist():
                    columns.write(position, *self.state(names[position], claim))
            view = View(columns, rows, table.version)
        if nodes:
            # Those that a scheduler sends are mostly the very objects that we have.
            different = [name for name in names if nodes[name] != self._accounts.get(name, _EMPTY).node]
            states = self.states(different, claim, nodes)
            for position, name in enumerate(names):
                if name in states:
                    columns.write(position, *states[name])
        return view

    def changed_since(self, version: int) -> tuple[int, list[str]]:
        """The present version, and the nodes whose room may have grown since a view of that one."""
        with self.lock:
            names = self._table.changed_since(version)
            return self._table.version, names

    # Keeping the totals

    def _account(self, name: str) -> _Account:
        if name not in self._accounts:
            self._accounts[name] = _Account()
        return self._accounts[name]

    def _close_if_unused(self, name: str) -> None:
        if not (self._accounts[name].node or self._accounts[name].pods):
            del self._accounts[name]

    def _count(self, uid: str) -> None:
        claim = self.claim(uid)
        if claim and claim.node:
            account = self._account(claim.node)
            account.pods[uid] = claim
            account.load = account.load.plus([claim])
            self._table.outdate(claim.node)
        elif claim:
            self._unbound[uid] = claim
            if claim.nominated_node and not (claim.problems or claim.terminating):
                self._nominees.setdefault(claim.nominated_node, {})[uid] = claim

    def _uncount(self, uid: str) -> None:
        claim = self.claim(uid)
        if claim and claim.node:
            account = self._accounts[claim.node]
            del account.pods[uid]
            account.load = account.load.minus([claim])
            self._table.outdate(claim.node)
            self._close_if_unused(claim.node)
        elif claim:
            del self._unbound[uid]
            if self._nominees.get(claim.nominated_node, {}).pop(uid, None):
                self._table.outdate(claim.nominated_node)
                if not self._nominees[claim.nominated_node]:
                    del self._nominees[claim.nominated_node]
