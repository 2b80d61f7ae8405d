"""The built-in kinds that commands look up, with the names that kubectl knows them by."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Kind:
    name: str
    version: str
    plural: str
    short: str = ""
    template: tuple[str, ...] = ("spec", "template")  # where a workload has its pod

    def path(self, namespace: str, *name: str) -> str:
        parts = ("namespaces", namespace, self.plural, *name) if namespace else (self.plural, *name)
        root = "api" if self.version == "v1" else "apis"
        return f"/{root}/{self.version}/" + "/".join(quote(part, safe="") for part in parts)


POD = Kind("Pod", "v1", "pods", "po", template=())
DAEMON_SET = Kind("DaemonSet", "apps/v1", "daemonsets", "ds")
NAMESPACE = Kind("Namespace", "v1", "namespaces")
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses")
WORKLOADS = {
    kind.name: kind
    for kind in (
        POD,
        DAEMON_SET,
        Kind("Deployment", "apps/v1", "deployments", "deploy"),
        Kind("StatefulSet", "apps/v1", "statefulsets", "sts"),
        Kind("ReplicaSet", "apps/v1", "replicasets", "rs"),
        Kind("ReplicationController", "v1", "replicationcontrollers", "rc"),
        Kind("Job", "batch/v1", "jobs"),
        Kind("CronJob", "batch/v1", "cronjobs", "cj", ("spec", "jobTemplate", "spec", "template")),
    )
}


def workload_called(word: str) -> Kind | None:
    """`deploy`, `deployments` and `Deployment.apps` are all one."""
    word = word.lower().partition(".")[0]
    return next(
        (
            each
            for each in WORKLOADS.values()
            if word and word in (each.name.lower(), each.plural, each.short)
        ),
        None,
    )
