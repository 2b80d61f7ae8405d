"""The commands, with their options and help."""

import io
import sys
from typing import Any

import click

from extender import __version__
from extender.cli import options
from extender.cli.options import option
from extender.errors import ExtenderError
from extender.settings import Settings
from extender.text import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ExtenderError as error:
            click.echo(f"extender: {printable(str(error))}", err=True)
            sys.exit(2)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="fit-extender")
def main() -> None:
    """Safe CPU overcommit and GPU shares for a stock kube-scheduler.

    \b
    Examples:
      extender serve --demo
      extender nodes
      extender explain shop/cache
      extender validate deployment.yaml
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@option("--listen", metavar="HOST:PORT", help="Remote callers get probes and metrics only.")
@options.source
@options.gpu_pool
@options.strategy
@options.scaling_namespace
@option("--publish-allocatable", is_flag=True, help="Raise and lower nodes' allocatable CPU by their ratios.")
@options.scheduler_name
@option("--lease", metavar="NAMESPACE/NAME", help="The scheduler's Lease. Only its holder's extender writes.")
@option("--helper-namespace", metavar="NAME", help="Where the pods go that hold cards and ask for nodes.")
@option("--helper-image", metavar="IMAGE", help="The image that helper pods name: our own.")
@options.runtime_class
@option("--max-placeholders", type=click.IntRange(0), metavar="COUNT", help="The most that exist at once.")
@option(
    "--stale-after",
    type=click.IntRange(3, 3600),
    metavar="SECONDS",
    help="Decide nothing after this long without word from the API server.",
)
@option("--client-ca", metavar="FILE", help="Require a client certificate from this CA, from loopback too.")
@options.service
@options.pass_settings
def serve(settings: Settings) -> None:
    """Answer kube-scheduler's filter, prioritize, bind and preempt calls.

    \b
    Examples:
      extender serve --demo
      extender serve --kubeconfig scheduler.conf --strategy pack
    """
    from extender.cli.serve import run

    run(settings)


@main.command()
@option("--listen", metavar="HOST:PORT", default="127.0.0.1:8443", help="Where the API server reaches us.")
@options.scheduler_name
@option("--publisher", metavar="USER", help="The user of `serve`, whose writes to nodes pass unchanged.")
@options.runtime_class
@option(
    "--runtime-class-file", metavar="FILE", help="While it exists, it has the class in that option's place."
)
@option("--take-over-shares", metavar="NAME,...", help="Other schedulers whose GPU shares become ours.")
@options.service
@options.pass_settings
def webhook(settings: Settings) -> None:
    """Keep nodes' published CPU, and check and complete pods, as an admission webhook.

    \b
    Example:
      extender webhook --listen 0.0.0.0:8443 --tls-cert tls.crt --tls-key tls.key
    """
    from extender.cli.webhook import run

    run(settings)


@main.command(hidden=True)
def hold() -> None:
    """Print which GPU card this container has, and wait. Holder pods run this.

    \b
    Example:
      extender hold &
    """
    from extender.cli.hold import run

    run()


@main.command()
@click.argument("pod", metavar="[NAMESPACE/POD]", required=False)
@option("-f", "--file", metavar="FILE", help="A pod or workload manifest; - is standard input.")
@option("--all", "show_all", is_flag=True, help="Show every node, not only the best and nearest 20.")
@options.source
@options.gpu_pool
@options.strategy
@options.output
@options.pass_settings
def explain(settings: Settings, pod: str | None, file: str | None, show_all: bool, output: str) -> None:
    """Show why a pod fits or does not fit each node.

    \b
    Examples:
      extender explain --demo shop/cache
      extender explain -f pod.yaml --gpu-pool pool=shares
    """
    from extender.cli import questions

    questions.explain_pod(settings, pod, file, show_all, output)


@main.command()
@options.source
@options.gpu_pool
@options.output
@options.pass_settings
def nodes(settings: Settings, output: str) -> None:
    """Show each node's CPU and cards, and what should be fixed.

    \b
    Examples:
      extender nodes --demo
      kubectl get nodes,pods -A -o json | extender nodes --snapshot -
    """
    from extender.cli import questions

    questions.show_nodes(settings, output)


@main.command()
@options.source
@option(
    "--memory-fraction", metavar="DECIMAL", help="What a share in MiB counts as, if no card's size is known."
)
@options.scaling_namespace
@options.gpu_pool
@options.output
@options.pass_settings
def demand(settings: Settings, output: str) -> None:
    """Count the GPUs that unschedulable shares need.

    \b
    Example:
      extender demand --demo --memory-fraction 0.25
    """
    from extender.cli import questions

    questions.show_demand(settings, output)


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options.output
def validate(files: tuple[str, ...], output: str) -> None:
    """Check the GPU annotations in manifests, offline.

    Exits with 0 if all is well, 1 for problems and 2 for unreadable input.

    \b
    Examples:
      extender validate k8s/*.yaml
      helm template my-chart | extender validate -
    """
    from extender.cli import validation

    sys.exit(validation.validate(files, output))
