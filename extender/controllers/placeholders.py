"""Asks autoscalers for a node on behalf of each pod that only we refuse, and that preemption cannot help.

They call no extender, so to them the pod itself fits. They act on its placeholder.
"""

import logging
from contextlib import suppress

from extender.controllers.context import Context
from extender.controllers.placeholder_pod import Tree, placeholder_milli, placeholder_spec
from extender.errors import ConflictError, RejectedError
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import judge
from extender.kube import keys
from extender.kube.objects import Object, PersistentVolumeClaim
from extender.kube.quantities import cpu_text
from extender.state.refused_pods import Attempt

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.25
WRITES_PER_ROUND = 10
# How long the watch may take to bring a placeholder that we have created.
_WATCH_SECONDS = 10


class PlaceholdersController:
    def __init__(self, context: Context) -> None:
        self._context, self._api, self._settings = context, context.api, context.settings
        self._ledger, self._refused = context.state.ledger, context.state.refused_pods
        self._namespace = context.settings.helper_namespace or ""
        self._handled: dict[str, Attempt] = {}
        self._created: dict[str, float] = {}

    def reconcile(self) -> None:
        existing = {
            pod.placeholder_for: pod
            for pod in self._ledger.pending_pods()
            if pod.placeholder_for and pod.namespace == self._namespace
        }
        for placeholder in [each for uid, each in existing.items() if not self._waiting(uid)][
            :WRITES_PER_ROUND
        ]:
            self._delete(placeholder)
        now, attempts = self._context.state.clock.now(), self._refused.unhelped_attempts()
        self._created = {
            uid: at for uid, at in self._created.items() if uid not in existing and now - at < _WATCH_SECONDS
        }
        self._handled = {uid: each for uid, each in self._handled.items() if attempts.get(uid) is each}
        pods = filter(None, map(self._waiting, attempts.keys() - self._handled.keys() - self._created.keys()))
        budget = WRITES_PER_ROUND
        for pod in sorted(pods, key=lambda pod: (-pod.priority, attempts[pod.uid].at)):
            has_room = len(existing) + len(self._created) < self._settings.max_placeholders
            if budget and (has_room or pod.uid in existing) and self._context.may_write():
                budget -= 1
                self._provide(pod, attempts[pod.uid], existing.get(pod.uid))

    def _waiting(self, uid: str) -> PodInfo | None:
        """Once the scheduler's own checks refuse a pod everywhere, autoscalers act on the pod itself."""
        pod = self._ledger.pod(uid)
        if not (pod and pod.pending) or pod.node or pod.nominated_node or pod.terminating or pod.share:
            return None
        return pod if pod.pending.refused_by_us or not pod.pending.unschedulable else None

    def _provide(self, pod: PodInfo, attempt: Attempt, placeholder: PodInfo | None) -> None:
        nodes = self._ledger.columns(self._refused.nodes_of(attempt), pod)
        cpu_milli = placeholder_milli(nodes, pod)
        if placeholder and (not cpu_milli or placeholder.cpu.total_milli <= nodes["unrequested_milli"].max()):
            self._delete(placeholder)  # To an autoscaler it now fits. The next is made larger.
            return
        if cpu_milli and not placeholder and not judge(nodes, pod).fitting.any():
            try:
                self._create(pod, cpu_milli)
            except RejectedError as error:
                # A quota or a policy may refuse just this one. It is tried again with the pod.
                log.warning("no placeholder for %s: %s", pod.full_name, error, extra={"pod": pod.full_name})
        self._handled[pod.uid] = attempt

    def _create(self, pod: PodInfo, cpu_milli: int) -> None:
        tree, volumes = self._api.get(Tree, "pods", pod.namespace, pod.name), self._volumes(pod)
        if not tree or tree["metadata"]["uid"] != pod.uid or volumes is None:
            return
        if not (spec := placeholder_spec(tree, volumes, cpu_milli, self._settings.helper_image or "")):
            return
        metadata = {
            "name": f"placeholder-{pod.uid}",
            "namespace": self._namespace,
            "labels": {keys.PLACEHOLDER_FOR: pod.uid},
            "annotations": {keys.PLACEHOLDER_FOR: pod.full_name},
            "ownerReferences": [self._owner()],
        }
        with suppress(ConflictError):
            self._api.create("pods", {"metadata": metadata, "spec": spec})
            message = (
                f"Asking autoscalers for {cpu_text(cpu_milli)} CPU by {self._namespace}/{metadata['name']}"
            )
            self._context.events.on_pod(pod, "PlaceholderCreated", message)
            log.info(
                "made a placeholder of %s CPU for %s",
                cpu_text(cpu_milli),
                pod.full_name,
                extra={"pod": pod.full_name},
            )
        self._created[pod.uid] = self._context.state.clock.now()

    def _volumes(self, pod: PodInfo) -> list[Tree] | None:
        """None if one is being made for a certain node."""
        volumes = []
        for name in pod.pending.claims if pod.pending else ():
            claim = self._api.get(PersistentVolumeClaim, "persistentvolumeclaims", pod.namespace, name)
            if claim and claim.spec.volume_name:
                volumes.append(self._api.get(Tree, "persistentvolumes", "", claim.spec.volume_name) or {})
            elif claim and claim.selected_node is not None:
                return None
        return volumes

    def _owner(self) -> Tree:
        """A ConfigMap, which the chart brings. Deleting it deletes every placeholder."""
        name = f"{self._settings.scheduler_name}-helpers"
        owner = self._api.get(Object, "configmaps", self._namespace, name) or self._api.create(
            "configmaps", {"metadata": {"name": name, "namespace": self._namespace}}
        )
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": name,
            "uid": owner.metadata.uid,
            "controller": True,
        }

    def _delete(self, placeholder: PodInfo) -> None:
        if self._context.may_write():
            self._api.delete_pod(placeholder.namespace, placeholder.name, placeholder.uid)
