"""The settings of the extender that runs in a cluster, read from its pod."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from extender.errors import RejectedError
from extender.kube.api import Api
from extender.kube.decoding import dig
from extender.kube.kinds import POD

# What changes an answer. The rest concerns only the process itself.
_SHARED = {
    "serve": (
        "scheduler_name",
        "routes_all_namespaces",
        "gpu_pool",
        "strategy",
        "scaling_namespace",
        "publish_allocatable",
        "target_cpu_usage",
        "helper_namespace",
        "helper_image",
    ),
    "webhook": ("take_over_shares",),
}
# The chart's pods, and the control plane's scheduler.
_PLACES = ("", "app.kubernetes.io/name=fit-extender"), ("kube-system", "component=kube-scheduler")


def installed_settings(api: Api, commands: dict[str, click.Command]) -> dict[str, Any]:
    """Empty if none is found. During a rollout, the newest pod that is ready counts."""
    found: dict[str, dict[str, Any]] = {}
    for namespace, labels in _PLACES:
        with suppress(RejectedError):
            pods = () if "serve" in found else api.list_any(POD, namespace, labelSelector=labels)
            for pod in sorted(pods, key=_rank):
                found |= {name: _options(commands[name], container) for name, container in _ours(pod)}
    if "serve" not in found:
        return {}
    return {
        key: value
        for name, options in found.items()
        for key, value in options.items()
        if key in _SHARED[name]
    }


def _rank(pod: dict[str, Any]) -> tuple[bool, bool, str]:
    metadata, conditions = dig(pod, "metadata"), dig(pod, "status").get("conditions", [])
    is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return "deletionTimestamp" not in metadata, is_ready, metadata["creationTimestamp"]


def _ours(pod: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        words = container.get("command", [])[1:] + container.get("args", [])
        if words and words[0] in _SHARED:
            yield words[0], container | {"args": words[1:]}


def _options(command: click.Command, container: dict[str, Any]) -> dict[str, Any]:
    """As that container's own command line would be read, where options win over variables."""
    variables = {each["name"]: each.get("value") for each in container.get("env", [])}
    parsed = command.make_context(
        None, container["args"], resilient_parsing=True, ignore_unknown_options=True
    )
    options = {}
    for option in command.params:
        name = option.name or ""
        if parsed.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            options[name] = parsed.params[name]
        elif text := variables.get(option.envvar):
            with suppress(click.BadParameter):
                options[name] = option.type.convert(text, option, None)
    return {name: value for name, value in options.items() if value is not None}
