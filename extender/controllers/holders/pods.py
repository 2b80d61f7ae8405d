"""Creates and deletes holders, and remembers for a while how that went on each node."""

import logging
import threading
from collections import Counter
from dataclasses import dataclass, field

from extender.controllers.context import Context
from extender.controllers.helper_pods import Tree, create_helper_pod
from extender.errors import ApiError, RejectedError, ThrottledError, UnauthorizedError
from extender.fit.pod_info import PodInfo
from extender.gpu.cards import ANY_SIZE
from extender.gpu.holders import HOLDER_MEMORY_BYTES
from extender.gpu.node_gpus import Lessons
from extender.kube import keys

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 1
# A holder that someone deletes keeps its card this long, which is time for lost.py to close the node.
GRACE_SECONDS = 5
FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS = 30, 600
# How long we go by the sizes of cards that we have let go.
RECALL_SECONDS = 300
_WATCH_SECONDS = 10
_TOLD_AT_MOST = 20
# The highest outside the system classes, for whose pods a kubelet would evict others.
_PRIORITY = 1_000_000_000


@dataclass(slots=True)
class _History:
    back_off: float = 0
    avoided_until: float = 0
    node_cards: int = 0
    released: dict[str, tuple[int, float]] = field(default_factory=dict)  # by UUID: its bytes, and when


class HolderPods:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._clock = context, context.state.ledger, context.state.clock
        self._priority_class = f"{context.settings.scheduler_name}-holder"
        self._lock = threading.Lock()
        self._created: dict[str, tuple[str, float]] = {}  # by UID: its node, and when
        self._histories: dict[str, _History] = {}
        self.usual_card_bytes = ANY_SIZE

    def unbound(self) -> Counter[str]:
        """By node, with those that the watch has yet to bring."""
        with self._lock:
            now, known = self._clock.now(), {pod.uid: pod for pod in self._ledger.holders()}
            self._created = {
                uid: each
                for uid, each in self._created.items()
                if uid not in known and now - each[1] < _WATCH_SECONDS
            }
            pending = (pod.holder for pod in known.values() if not pod.node)
            unseen = Counter(name for name, _ in self._created.values())
            return unseen + Counter(each.node for each in pending if each and not each.leaving)

    def create(self, name: str, share: PodInfo) -> None:
        """It has the share's scheduler and runtime, so that it sees the card as the share will."""
        tree, node = self._context.api.get(Tree, "pods", share.namespace, share.name), self._ledger.node(name)
        if not (tree and node):
            return
        metadata = {
            "generateName": "holder-",
            "labels": {keys.HOLDER: "true"},
            "annotations": {
                keys.HOLDER_NODE: name,
                keys.HEALTHY_GPUS: str(node.gpus.allocatable),
                # It belongs to its node, and is no reason to keep one.
                "cluster-autoscaler.kubernetes.io/daemonset-pod": "true",
            },
        }
        copied = {
            key: tree["spec"][key] for key in ("schedulerName", "runtimeClassName") if key in tree["spec"]
        }
        try:
            uid = self._create(metadata, copied | _spec(name, self._priority_class))
        except (ThrottledError, UnauthorizedError):
            raise
        except RejectedError as error:
            self.note_failure(name, str(error))
            return
        with self._lock:
            self._created[uid] = name, self._clock.now()
        log.info(
            "holding a card of %s for %s", name, share.full_name, extra={"pod": share.full_name, "node": name}
        )

    def _create(self, metadata: Tree, spec: Tree) -> str:
        try:
            return create_helper_pod(self._context, metadata, spec)
        except RejectedError as error:
            if "no PriorityClass" not in str(error):
                raise
            # The chart brings it. The API server takes a moment to see a new one, so this round fails.
            self._context.api.create_priority_class(
                {"metadata": {"name": self._priority_class}, "value": _PRIORITY, "preemptionPolicy": "Never"}
            )
            raise ApiError(f"created the PriorityClass {self._priority_class}; will try again") from None

    def delete(self, pod: PodInfo) -> bool:
        """Unless a share has come to its card meanwhile."""
        if not (self._context.may_write() and pod.holder and self._ledger.retire_holder(pod.uid)):
            return False
        try:
            self._context.api.delete_pod(pod.namespace, pod.name, pod.uid, grace_seconds=1)
        except ApiError:
            self._ledger.reinstate_holder(pod)
            raise
        return True

    def note_release(self, name: str, card: str, memory_bytes: int, node_cards: int) -> None:
        with self._lock:
            history = self._histories.setdefault(name, _History())
            history.released[card] = memory_bytes, self._clock.now()
            history.node_cards = node_cards or history.node_cards
        self.teach_ledger()

    def note_failure(self, name: str, why: str) -> None:
        """The node gets no holder for a while, so its waiting shares try another."""
        with self._lock:
            history, now = self._histories.setdefault(name, _History()), self._clock.now()
            if now < history.avoided_until:
                return
            history.back_off = min(2 * history.back_off or FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS)
            history.avoided_until = now + history.back_off
        self.teach_ledger()
        log.warning("cannot hold a card of %s: %s", name, why, extra={"node": name})
        message = f"Cannot hold a GPU card of {name}, which is passed over for {history.back_off:g} s: {why}"
        waiting = filter(None, map(self._ledger.pod, self._context.state.refused_pods.offered(name)))
        for pod in [pod for pod in waiting if not pod.node][:_TOLD_AT_MOST]:
            self._context.events.on_pod(pod, "HolderFailed", message, "Warning")

    def teach_ledger(self) -> None:
        """Also a loop, on every replica, since lessons expire."""
        with self._lock:
            now = self._clock.now()
            for name, history in list(self._histories.items()):
                released = history.released.items()
                history.released = {card: each for card, each in released if now - each[1] < RECALL_SECONDS}
                sizes = tuple((card, size) for card, (size, _) in history.released.items())
                self._ledger.learn(
                    name, Lessons(now < history.avoided_until, sizes, history.node_cards * bool(sizes))
                )
                if not sizes and (
                    not history.back_off or now > history.avoided_until + LONGEST_BACK_OFF_SECONDS
                ):
                    del self._histories[name]


def _spec(node: str, priority_class: str) -> Tree:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {
        "priorityClassName": priority_class,
        "affinity": {"nodeAffinity": {keys.REQUIRED: {"nodeSelectorTerms": [term]}}},
        # It must stay for as long as any share does.
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "containers": [
            {
                "name": "holder",
                "args": ["hold"],
                "env": [{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"}],
                "resources": {"requests": {"memory": str(HOLDER_MEMORY_BYTES)}, "limits": {keys.GPU: "1"}},
            }
        ],
    }
