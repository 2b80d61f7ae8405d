"""The commands, with their options and help."""

import io
import sys
from typing import Any

import click

from extender import __version__
from extender.cli import options
from extender.cli.options import option
from extender.errors import ExtenderError
from extender.settings import CHART_SCHEDULER, DEFAULT_SCHEDULER, Settings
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
@options.cluster
@option("-n", "--namespace", metavar="NAME", help="As after the command.")
@click.pass_context
def main(click_context: click.Context, /, **shared: str | None) -> None:
    """Safe CPU overcommit and GPU shares for a stock kube-scheduler.

    \b
    Examples:
      extender serve --demo
      extender plan
      extender nodes
      extender explain -n shop deployment/web
      extender validate deployment.yaml
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # kubectl takes these in front of its command too.
    given = {name: value for name, value in shared.items() if value}
    click_context.default_map = dict.fromkeys(main.commands, given)


def kubectl_plugin() -> None:
    main(prog_name="kubectl fit")


@main.command()
@option("--listen", metavar="HOST:PORT", help="Remote callers get probes and metrics only.")
@options.source
@options.gpu_pool
@options.strategy
@options.scaling_namespace
@option("--publish-allocatable", is_flag=True, help="Raise and lower nodes' allocatable CPU by their ratios.")
@options.target_cpu_usage
@options.scheduler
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
@options.scheduler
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
@click.argument("target", metavar="[POD | KIND/NAME | NAMESPACE/POD]", required=False)
@option("-f", "--file", metavar="FILE", help="A pod or workload manifest; - is standard input.")
@option(
    "-l", "--selector", metavar="SELECTOR", help="Of the pods with these labels, the one that waits longest."
)
@option("-n", "--namespace", metavar="NAME", help="Default: that of the kubeconfig's context.")
@option("--all", "show_all", is_flag=True, help="Show every node, not only the best and nearest 20.")
@options.source
@options.scheduler
@options.gpu_pool
@options.strategy
@options.output
@options.pass_settings
def explain(settings: Settings, show_all: bool, output: str, **question: str | None) -> None:
    """Show why a pod fits or does not fit each node.

    On a cluster, it goes by the settings of the extender that is installed there.

    \b
    Examples:
      extender explain --demo shop/cache
      extender explain -n shop deployment/web
      extender explain -f pod.yaml
    """
    from extender.cli import questions, subject

    questions.explain_pod(settings, subject.Question(**question), show_all, output)


@main.command()
@option("--ratio", metavar="DECIMAL", help="Show the effect of this ratio, and advise none.")
@option(
    "--sample", "period", metavar="TIME", help="Sample the use for this long, like 30m, and go by the peak."
)
@option("--group-by", metavar="LABEL", help="The label that names a node's pool. Default: the usual ones.")
@option("-l", "--selector", metavar="SELECTOR", help="Only the nodes with these labels.")
@options.target_cpu_usage
@options.source
@options.scheduler
@options.output
@options.pass_settings
def plan(settings: Settings, output: str, **question: str | None) -> None:
    """Show what a ratio would gain and break. It needs nothing installed, and changes nothing.

    \b
    Examples:
      extender plan --demo
      extender plan --sample 1h
      extender plan --ratio 2 --group-by topology.kubernetes.io/zone
    """
    from extender.cli.plan import show_plan

    show_plan(settings, output=output, **question)


@main.command()
@click.argument("name", required=False)
@option("-l", "--selector", metavar="SELECTOR", help="Only the nodes with these labels.")
@option("-n", "--namespace", metavar="NAME", help="Of that node's pods, list only this namespace's.")
@options.source
@options.scheduler
@options.target_cpu_usage
@options.gpu_pool
@options.output
@options.pass_settings
def nodes(
    settings: Settings, name: str | None, selector: str | None, namespace: str | None, output: str
) -> None:
    """Show each node's CPU and cards, and what should be fixed. With a NAME, that node and its pods.

    \b
    Examples:
      extender nodes --demo
      extender nodes --demo node-1
      kubectl get nodes,pods,daemonsets -A -o json | extender nodes --snapshot -
    """
    from extender.cli import questions

    questions.show_nodes(settings, name, selector, namespace, output)


@main.command()
@option("-n", "--namespace", metavar="NAME", help="Only this namespace's shares.")
@options.source
@option(
    "--memory-fraction", metavar="DECIMAL", help="What a share in MiB counts as, if no card's size is known."
)
@options.scaling_namespace
@options.gpu_pool
@options.output
@options.pass_settings
def demand(settings: Settings, namespace: str | None, output: str) -> None:
    """Count the GPUs that unschedulable shares need.

    \b
    Example:
      extender demand --demo
    """
    from extender.cli import questions

    questions.show_demand(settings, namespace, output)


@main.command()
@click.argument("paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True)
@option("--strict", is_flag=True, help="Warnings fail too.")
@option("--scheduler-name", metavar="NAME", default=CHART_SCHEDULER, help="As the webhook has it.")
@option("--take-over-shares", metavar="NAME,...", default=DEFAULT_SCHEDULER, help="As the webhook has it.")
@option("--routes-all-namespaces", is_flag=True, help="As the webhook has it.")
@options.output
@options.pass_settings
def validate(settings: Settings, paths: tuple[str, ...], strict: bool, output: str) -> None:
    """Check the GPU annotations in manifests of any kind, offline.

    Exits with 0 if all is well, 1 for problems, and 2 for unreadable or empty input.

    \b
    Examples:
      extender validate k8s/
      helm template my-chart | extender validate --strict -
    """
    from extender.cli import validation

    sys.exit(validation.validate(settings, paths, strict, output))
