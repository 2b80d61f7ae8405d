"""Makes kube-scheduler try a pod again, once it fits a node that we refused it.

The scheduler retries a pod on the cluster events that it sees. When it saw the event before we did, or cannot
see it (a CustomNodeResource), the pod would wait five minutes.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import compress

from extender.errors import (
    GONE,
    ApiError,
    NoAnswerError,
    RejectedError,
    ThrottledError,
    UnauthorizedError,
)
from extender.fit.pod_info import PodInfo
from extender.kube.api import Api
from extender.state.cluster import ClusterState
from extender.state.refused_pods import Refusal

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
# Room for one pod fits all that wait for it; by the next round one of these has taken it.
PODS_PER_ROUND = 50
# How long the watch may take to bring a pod that the scheduler has asked about.
UNKNOWN_POD_SECONDS = 30
# kube-scheduler's longest back-off.
PREEMPT_AGAIN_SECONDS = 10


class RequeueController:
    def __init__(self, state: ClusterState, api: Api) -> None:
        self._state, self._api = state, api
        # No change to the ledger up to this generation gives room to a refused pod.
        self._checked = 0
        self._adopted = False
        self._asked_to_preempt: dict[str, float] = {}

    def reconcile(self) -> None:
        """A pod is requeued once for each refusal, and only when it fits."""
        if not self._adopted:
            self._adopt()
        self._retry_preemptors()
        refusals, refused_at = self._state.refused_pods.take()
        if refused_at is not None:
            self._checked = min(self._checked, refused_at)
        generation, changed = self._state.ledger.changed_since(self._checked)
        pods, some_are_late = self._still_pending(refusals)
        ready = sorted(self._fitting(pods, changed), key=lambda pod: -pod.priority)
        failure = None
        for pod in ready[:PODS_PER_ROUND]:
            try:
                self._requeue(pod, self._api.requeue)
                self._state.refused_pods.requeued(pod.uid, refusals[pod.uid])
            except (NoAnswerError, ThrottledError):
                raise
            except ApiError as error:
                failure = error  # It may concern only this pod's namespace.
        if failure:
            raise failure
        if len(ready) <= PODS_PER_ROUND and not some_are_late:
            self._checked = generation

    def _adopt(self) -> None:
        """Takes over the pods that an earlier process refused."""
        self._adopted = True
        for pod in self._state.ledger.pending_pods():
            if pod.pending and pod.pending.refused_by_us and not pod.placeholder_for:
                self._state.refused_pods.adopt(pod.uid)

    def _retry_preemptors(self) -> None:
        """The scheduler retries a pod soon if our filter did not answer, but not if our preempt did not."""
        now = self._state.clock.now()
        asked = {uid: at for uid, at in self._asked_to_preempt.items() if now - at < PREEMPT_AGAIN_SECONDS}
        self._asked_to_preempt = asked
        pods = [
            pod
            for pod in self._state.ledger.pending_pods()
            if pod.pending and pod.pending.preempt_call_failed and pod.uid not in asked
        ]
        if pods and not self._state.freshness.trouble(for_preemption=True):
            for pod in sorted(pods, key=lambda pod: -pod.priority)[:PODS_PER_ROUND]:
                asked[pod.uid] = now
                self._requeue(pod, self._api.requeue_short_of_resources)

    def _still_pending(self, refusals: dict[str, Refusal]) -> tuple[list[PodInfo], bool]:
        """Forgets the pods that are bound or gone. Also tells whether the watch has yet to bring some."""
        pods, late, now = [], False, self._state.clock.now()
        for uid, refusal in refusals.items():
            pod = self._state.ledger.pod(uid)
            if pod and not pod.node:
                pods.append(pod)
            elif not pod and now - refusal.at < UNKNOWN_POD_SECONDS:
                late = True
            else:
                self._state.refused_pods.forget(uid)
        return pods, late

    def _fitting(self, pods: list[PodInfo], changed: list[str]) -> list[PodInfo]:
        # Replicas get the same verdicts, so one of them is judged for all.
        alike: dict[Hashable, list[PodInfo]] = defaultdict(list)
        for pod in pods if changed else ():
            shape = pod.cpu, pod.share, pod.whole_gpus, pod.problems, pod.priority
            alike[pod.uid if pod.nominated_node else shape].append(pod)
        ready: set[str] = set()
        for group in alike.values():
            nodes = list(compress(changed, self._state.ledger.judge(group[0], changed).fitting.tolist()))
            ready.update(self._state.refused_pods.waiting_for((pod.uid for pod in group), nodes))
        return [pod for pod in pods if pod.uid in ready]

    def _requeue(self, pod: PodInfo, requeue: Callable[[str, str, str], None]) -> None:
        try:
            requeue(pod.namespace, pod.name, pod.uid)
        except GONE:
            pass
        except (UnauthorizedError, ThrottledError):
            raise
        except RejectedError as error:
            log.warning("%s must wait for the scheduler's own retry: %s", pod.full_name, error)
