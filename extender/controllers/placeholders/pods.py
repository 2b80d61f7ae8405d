"""Creates and deletes placeholders, within the limits of one round and of the whole cluster."""

import logging

from extender.controllers.context import Context
from extender.controllers.helper_pods import Tree, create_helper_pod
from extender.errors import ConflictError, RejectedError
from extender.fit.pod_info import PodInfo
from extender.kube import keys
from extender.kube.objects import PersistentVolumeClaim

log = logging.getLogger(__name__)

STEPS_PER_ROUND = 10
# How long the watch may take to bring a placeholder that we have created.
_WATCH_SECONDS = 10


class PlaceholderPods:
    def __init__(self, context: Context) -> None:
        self._context, self._api, self._clock = context, context.api, context.state.clock
        self._namespace = context.settings.helper_namespace or ""
        # Both by the UID of the pod that each stands for.
        self.existing: dict[str, PodInfo] = {}
        self.created: dict[str, float] = {}
        self._steps_left = 0

    def begin_round(self, pending: list[PodInfo]) -> None:
        now, self._steps_left = self._clock.now(), STEPS_PER_ROUND
        self.existing = {
            pod.placeholder_for: pod
            for pod in pending
            if pod.placeholder_for and pod.namespace == self._namespace
        }
        self.created = {
            uid: at
            for uid, at in self.created.items()
            if uid not in self.existing and now - at < _WATCH_SECONDS
        }

    def renew_steps(self) -> None:
        self._steps_left = STEPS_PER_ROUND

    def take_step(self) -> bool:
        """Whether there is time this round for one more pod's calls to the API server."""
        self._steps_left -= 1
        return self._steps_left >= 0 and self._context.may_write()

    @property
    def has_room(self) -> bool:
        return len(self.existing) + len(self.created) < self._context.settings.max_placeholders

    def read(self, pod: PodInfo) -> tuple[Tree, list[Tree]] | None:
        """The pod and its volumes. None if it has gone or found a node, or a volume is being made for one."""
        tree, volumes = self._api.get(Tree, "pods", pod.namespace, pod.name), []
        if not tree or tree["metadata"]["uid"] != pod.uid or tree["status"].get("nominatedNodeName"):
            return None
        for name in pod.pending.claims if pod.pending else ():
            claim = self._api.get(PersistentVolumeClaim, "persistentvolumeclaims", pod.namespace, name)
            if claim and claim.spec.volume_name:
                volumes.append(self._api.get(Tree, "persistentvolumes", "", claim.spec.volume_name) or {})
            elif claim and claim.selected_node is not None:
                return None
        return tree, volumes

    def create(self, pod: PodInfo, spec: Tree, amount: str) -> bool:
        """`amount` is what it asks for, in words."""
        metadata = {
            "name": f"placeholder-{pod.uid}",
            "labels": {keys.PLACEHOLDER_FOR: pod.uid},
            "annotations": {keys.PLACEHOLDER_FOR: pod.full_name},
        }
        try:
            create_helper_pod(self._context, metadata, spec)
        except ConflictError:
            pass
        except RejectedError as error:
            # A quota or a policy may refuse just this one.
            log.warning("no placeholder for %s: %s", pod.full_name, error, extra={"pod": pod.full_name})
            return False
        else:
            message = f"Asking autoscalers for {amount} by {self._namespace}/{metadata['name']}"
            self._context.events.on_pod(pod, "PlaceholderCreated", message)
            log.info("made a placeholder of %s for %s", amount, pod.full_name, extra={"pod": pod.full_name})
        self.created[pod.uid] = self._clock.now()
        return True

    def delete(self, placeholder: PodInfo) -> None:
        self._api.delete_pod(placeholder.namespace, placeholder.name, placeholder.uid)
