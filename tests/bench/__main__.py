"""The benchmark: python -m tests.bench --help. docs/performance.md gives the method."""

import sys
import tempfile
from pathlib import Path
from statistics import median

import click

from tests.bench import admission, calls, commands, growth, placement, rare, scale, throughput, usage
from tests.bench.workload import Workload
from tests.harness.cluster import Cluster

PARTS = (
    "throughput",
    "calls",
    "placement",
    "rare",
    "publishing",
    "admission",
    "commands",
    "growth",
    "scale",
    "usage",
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--other",
    "others",
    multiple=True,
    metavar="NAME=COMMAND",
    help="Another extender. The command may use {listen}, {server}, {token} and {kubeconfig}.",
)
@click.option(
    "--nodes",
    "sizes",
    default=[5000],
    multiple=True,
    help="`throughput` and `commands` run at each. Default: 5000.",
)
@click.option("--pods", default=1200, show_default=True, help="Pods to schedule in each run.")
@click.option("--running", default=150_000, show_default=True, help="Running pods, for `scale` and `usage`.")
@click.option("--rounds", default=4, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--plot", metavar="FILE", help="Draw the pods/s figures there.")
def main(parts, others, sizes, pods, running, rounds, seed, plot):
    """Times no extender, any others and ours, in turn, on one control plane."""
    sys.stdout.reconfigure(line_buffering=True)
    parts, others = parts or ("throughput", "calls"), dict(other.split("=", 1) for other in others)
    if "growth" in parts:
        growth.measure()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        workload = Workload(cluster, seed)
        rates = {}
        for size in sorted(sizes):
            workload.add_nodes(size - len(workload.names))
            if "throughput" in parts:
                rates[size] = throughput.measure(workload, others, pods, rounds)
            if "commands" in parts:
                commands.measure(workload)
        if plot:
            draw(rates, plot)
        if "calls" in parts:
            calls.verbs(workload, others, rounds)
            calls.variants(workload, rounds)
        if "placement" in parts:
            placement.evenness(workload)
            placement.preferences(workload)
        if "rare" in parts:
            rare.measure(workload, rounds)
        if "admission" in parts:
            admission.measure(workload)
        if "publishing" in parts:
            scale.publishing(workload)
        if {"scale", "usage"} & set(parts):
            names = []
            for prefix, count in (("first", running // 10), ("rest", running - running // 10)):
                names += workload.add_pods(prefix, count, bound=True)
                if "scale" in parts:
                    scale.start_up(workload, len(names))
        if "scale" in parts:
            scale.under_load(workload)
        if "usage" in parts:
            usage.measure(workload, names)


def draw(rates, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.2), layout="constrained")
    panels = figure.subplots(1, len(rates), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (nodes, runs) in zip(panels, rates.items(), strict=True):
        colours = ["#b0b7bf"] * (len(runs) - 1) + ["#2b6cb0"]
        axes.bar_label(axes.barh(list(runs), list(map(median, runs.values())), color=colours), fmt=" %.0f")
        axes.set_title(f"{nodes:,} nodes")
        axes.margins(x=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("pods scheduled a second", fontsize="medium")
    figure.savefig(path, dpi=120)


main()
