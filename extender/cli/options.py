"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """An option that is also an EXTENDER_* variable."""
    long_name = next(name for name in names if name.startswith("--"))
    variable = "EXTENDER_" + long_name[2:].upper().replace("-", "_")
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **settings)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


source = together(
    option(
        "--kubeconfig", metavar="FILE", help="The cluster. Default: $KUBECONFIG, ~/.kube/config, in-cluster."
    ),
    option("--snapshot", metavar="FILE", help="What `kubectl get nodes,pods -A -o json` (or yaml) printed."),
    option("--demo", is_flag=True, help="A small built-in snapshot."),
)
gpu_pool = option("--gpu-pool", metavar="SELECTOR", help="Labels of the nodes set aside for GPU shares.")
strategy = option(
    "--strategy",
    type=click.Choice(["spread", "pack"]),
    default="spread",
    help="Prefer the emptiest or fullest nodes.",
)
scaling_namespace = option(
    "--scaling-namespace",
    metavar="NAME",
    default="kai-scale-adjust",
    help="Where the autoscaler's placeholder pods are.",
)
output = option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="json is for scripts."
)
service = together(
    option("--tls-cert", metavar="FILE", help="Our certificate, in PEM. A renewed one is picked up."),
    option("--tls-key", metavar="FILE", help="Its private key."),
    # Three watch rounds, so that one may go silent unnoticed by users.
    option(
        "--stale-after",
        type=click.IntRange(3, 3600),
        metavar="SECONDS",
        default=30,
        help="Decide nothing after this long without word from the API server.",
    ),
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        help="The least that is logged.",
    ),
    option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        help="One line a record either way.",
    ),
)
