"""What holders and placeholders have in common: an owner, no token, and the `restricted` level."""

from typing import Any

from extender.controllers.context import Context
from extender.kube.objects import ConfigMap

Tree = dict[str, Any]


def helpers_config_map(context: Context) -> ConfigMap:
    """The chart brings it. It owns every helper pod, so deleting it deletes them all."""
    namespace, name = context.settings.helper_namespace or "", f"{context.settings.scheduler_name}-helpers"
    return context.api.get(ConfigMap, "configmaps", namespace, name) or ConfigMap(
        metadata=context.api.create(
            "configmaps", {"metadata": {"name": name, "namespace": namespace}}
        ).metadata
    )


def create_helper_pod(context: Context, metadata: Tree, spec: Tree) -> str:
    """Returns its UID. `spec` has one container, without an image."""
    owner = helpers_config_map(context)
    reference = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": owner.metadata.name,
        "uid": owner.metadata.uid,
    }
    container = spec["containers"][0] | {
        "image": context.settings.helper_image,
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    metadata = metadata | {
        "namespace": owner.metadata.namespace,
        "ownerReferences": [reference | {"controller": True}],
    }
    spec = spec | {
        "containers": [container],
        "imagePullSecrets": [{"name": name} for name in owner.data.get("image-pull-secrets", "").split()],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    return context.api.create("pods", {"metadata": metadata, "spec": spec}).metadata.uid
