"""Options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from extender.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Settings)}


def option(*names: str, **attributes: Any) -> Callable[[F], F]:
    """An option that is also an EXTENDER_* variable. If it is a setting, Settings has its default."""
    name = next(name for name in names if name.startswith("--"))[2:].replace("-", "_")
    if name in _DEFAULTS:
        attributes.setdefault("default", _DEFAULTS[name])
    variable = f"EXTENDER_{name.upper()}"
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **attributes)


def pass_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gathers the options that are settings into the command's first argument."""

    @functools.wraps(command)
    def invoke(**options: Any) -> None:
        settings = Settings(**{name: options.pop(name) for name in _DEFAULTS.keys() & options.keys()})
        command(settings, **options)

    return invoke


def given_settings() -> set[str]:
    """Those that the user has set for the running command, by an option or a variable."""
    context = click.get_current_context()
    return {
        name for name in context.params if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


cluster = together(
    option(
        "--kubeconfig", metavar="FILE", help="The cluster. Default: $KUBECONFIG, ~/.kube/config, in-cluster."
    ),
    option("--context", metavar="NAME", help="The kubeconfig's context. Default: its current one."),
)
source = together(
    cluster,
    option("--snapshot", metavar="FILE", help="What `kubectl get nodes,pods -A -o json` (or yaml) printed."),
    option("--demo", is_flag=True, help="A small built-in snapshot."),
)
gpu_pool = option("--gpu-pool", metavar="SELECTOR", help="Labels of the only nodes that may take GPU shares.")
runtime_class = option("--runtime-class", metavar="NAME", help="The RuntimeClass that GPU shares are given.")
target_cpu_usage = option(
    "--target-cpu-usage", type=float, metavar="PART", help="How busy a raised node's shared cores may be."
)
strategy = option(
    "--strategy", type=click.Choice(["spread", "pack"]), help="Prefer the emptiest or fullest nodes."
)
scheduler = together(
    option("--scheduler-name", metavar="NAME", help="The scheduler that calls the extender."),
    option(
        "--routes-all-namespaces",
        is_flag=True,
        help="It gets every namespace's pods, so no node needs a taint.",
    ),
)
scaling_namespace = option("--scaling-namespace", metavar="NAME", help="Where KAI's scaling pods are.")
output = option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "yaml"]),
    default="text",
    help="The form of the answer.",
)
service = together(
    option("--tls-cert", metavar="FILE", help="Our certificate, in PEM. A renewed one is picked up."),
    option("--tls-key", metavar="FILE", help="Its private key."),
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        help="The least that is logged.",
    ),
    option("--log-format", type=click.Choice(["text", "json"]), help="One line a record either way."),
)
