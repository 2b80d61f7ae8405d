"""`extender explain`, `nodes` and `demand`: read the cluster once, and answer."""

from collections.abc import Iterable
from itertools import chain

import click

from extender.cli import tables
from extender.cli.output import print_data
from extender.cli.reading import Reading, Tree
from extender.cli.subject import Question
from extender.cli.terminal import Line, print_lines
from extender.errors import InputError
from extender.kube.decoding import convert, dig
from extender.kube.kinds import DAEMON_SET, NAMESPACE
from extender.kube.objects import Pod
from extender.kube.selectors import parse_selector
from extender.reports.admitted import as_admitted, as_if_ours, is_routed, other_scheduler
from extender.reports.daemon_sets import DaemonSet
from extender.reports.demand import CardSizes, demand_of, parse_memory_fraction, unschedulable
from extender.reports.explain import Explanation, explain_in_full
from extender.reports.nodes import node_reports, pod_reports
from extender.settings import Settings
from extender.sources.resources import DISRUPTION_BUDGETS
from extender.text import printable, quoted


def explain_pod(settings: Settings, question: Question, show_all: bool, output: str) -> None:
    reading = Reading(settings, question.may_concern)
    subjects = question.subjects(reading)  # A mistyped name should not cost the wait for a large cluster.
    reading.load([DISRUPTION_BUDGETS])
    reports = [_explain(reading, subject) for subject in subjects]
    shown = ([[], *tables.explanation(*each, show_all)] for each in reports)
    data = [report for report, _ in reports]
    show(data[0] if len(data) == 1 else {"items": data}, output, list(chain.from_iterable(shown))[1:])


def _explain(reading: Reading, tree: Tree) -> tuple[Explanation, Pod]:
    settings, elsewhere = reading.settings, None
    if reading.knows_scheduler:
        namespace = dig(tree, "metadata").get("namespace", "default")
        routed = is_routed(reading.get_if_allowed(NAMESPACE, namespace), namespace, settings)
        tree = as_admitted(tree, settings, routed)
        elsewhere = other_scheduler(tree, settings, routed)
    else:
        tree = as_if_ours(tree)
    report = explain_in_full(reading.state, settings, tree, reading.state.ledger.node_names())
    report.other_scheduler = elsewhere
    return report, convert(tree, Pod, "Pod")


def show_nodes(
    settings: Settings, name: str | None, selector: str | None, namespace: str | None, output: str
) -> None:
    if selector:
        parse_selector(selector)  # before the wait for a large cluster
    reading = Reading(settings)
    name = name and name.removeprefix("node/")
    state, names = reading.load(only_node=name), reading.node_names(selector)
    if name and name not in names:
        raise InputError(
            f"there is no node {quoted(name)}" + (f" that matches {quoted(selector)}" if selector else "")
        )
    reading.sample_usage(state.ledger.pods_on(name) if name else [])
    if state.usage.trouble and reading.api and output == "text":
        click.echo(f"extender: the use of CPU is not shown: {printable(state.usage.trouble)}", err=True)
    nodes = filter(None, map(state.ledger.node, names))
    is_tainted = any(node.cpu.tainted or node.cpu.tainted_by_us for node in nodes)
    daemon_sets = [DaemonSet.of(each) for each in reading.find(DAEMON_SET)] if is_tainted else []
    reports = node_reports(state, reading.settings, [name] if name else names, daemon_sets)
    if not name:
        return show({"nodes": reports}, output, tables.nodes(reports))
    pods = [pod for pod in pod_reports(state, name) if namespace in (None, pod.name.partition("/")[0])]
    return show(
        {"nodes": reports, "pods": pods}, output, chain(tables.nodes(reports), [[]], tables.pods(pods))
    )


def show_demand(settings: Settings, namespace: str | None, output: str) -> None:
    parse_memory_fraction(settings.memory_fraction)  # before the wait for a large cluster
    reading = Reading(settings)
    ledger = reading.load().ledger
    pods = unschedulable(ledger.pending_pods(), reading.settings)
    chosen = (pod for pod in pods if namespace in (None, pod.namespace) or not (pod.share or pod.problems))
    demand = demand_of(chosen, reading.settings, CardSizes(ledger))
    show(demand, output, tables.demand(demand))


def show(report: object, output: str, lines: Iterable[Line]) -> None:
    if output == "text":
        print_lines(lines)
    else:
        print_data(report, output)
