"""`extender plan`. It only reads."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from extender.cli.plan_text import plan_lines
from extender.cli.questions import show
from extender.cli.reading import Reading, progress_shown
from extender.errors import InputError
from extender.kube.decoding import dig
from extender.kube.kinds import NAMESPACE, POD
from extender.kube.quantities import decimal
from extender.kube.selectors import parse_selector
from extender.reports.admitted import is_routed
from extender.reports.plan.pools import Pool, pools_of
from extender.reports.plan.report import Planner
from extender.reports.plan.survey import Survey
from extender.settings import CHART_SCHEDULER, Settings
from extender.state.usage import Usage
from extender.text import quoted

# As often as metrics-server is usually set to take one.
_SAMPLE_SECONDS = 15
_UNITS = {"s": 1, "m": 60, "h": 3600}


def show_plan(
    settings: Settings,
    ratio: str | None,
    period: str | None,
    group_by: str | None,
    selector: str | None,
    output: str,
) -> None:
    wanted, seconds, survey = _parse_ratio(ratio), _parse_period(period, settings), Survey()
    if not settings.target_cpu_usage:
        raise InputError("--target-cpu-usage is 0; a plan needs a target, like 0.8")
    if selector:
        parse_selector(selector)  # before the wait for a large cluster
    reading = Reading(settings, lambda pod: not dig(pod, "spec").get("nodeName"), survey.resource)
    ledger, names = reading.load().ledger, sorted(reading.node_names(selector))
    nodes = [node for node in map(ledger.node_state, names) if node]
    if not nodes:
        raise InputError(f"no node matches {quoted(selector)}" if selector else "there are no nodes")
    if group_by and not any(group_by in node.node.metadata.labels for node in nodes):
        raise InputError(f"--group-by: no node has the label {quoted(group_by)}")
    pools, pending = pools_of(nodes, group_by, selector), reading.find(POD)
    measured = _measure(reading, pools, seconds)
    if not wanted and not any(pool.peak for pool in pools):
        raise InputError(
            f"no ratio can be advised, since {measured}. Give --ratio R to see what one would gain"
        )
    # What is not installed yet will be the chart, and an installed target of 0 only turns the lowering off.
    installed = replace(
        reading.settings,
        scheduler_name=reading.settings.scheduler_name if reading.knows_scheduler else CHART_SCHEDULER,
        target_cpu_usage=reading.settings.target_cpu_usage or settings.target_cpu_usage,
    )
    namespaces = cache(lambda: {dig(each, "metadata").get("name"): each for each in reading.find(NAMESPACE)})
    planner = Planner(
        survey,
        installed,
        reading.is_installed,
        lambda name: is_routed(namespaces().get(name, {}), name, installed),
    )
    plan = planner.plan(pools, wanted, pending, measured)
    show(plan, output, plan_lines(plan, advised=not wanted))


def _measure(reading: Reading, pools: list[Pool], seconds: int) -> str:
    """Returns what was measured, in words."""
    ledger, times = reading.state.ledger, set[str]()
    pinning = [
        pod
        for node in (node for pool in pools for node in pool.nodes)
        if node.info.cpu.policy.static and node.info.requested.cpu.pinned_milli
        for pod in ledger.pods_on(node.node.metadata.name)
        if pod.cpu.pinned_milli
    ]
    usage, started = Usage(), time.monotonic()
    for _ in _moments(seconds):
        usage = reading.sample_usage(pinning)
        if usage.trouble and not times:
            break
        if usage.node_milli:
            times.add(max(usage.taken_at.values()))
        for pool in pools:
            pool.observe(usage, ledger)
    if not any(pool.peak for pool in pools):
        return f"the use of CPU is unknown: {usage.trouble or 'the metrics API knows none of these nodes'}"
    if len(times) > 1:
        minutes = (time.monotonic() - started) / 60
        return f"each pool's busiest of {len(times)} samples over {minutes:.1f} minutes"
    taken = f", taken at {max(times)}" if max(times) else ""
    return f"one sample{taken}. One sample is not a peak: take many at your busiest hour, with --sample 1h"


def _moments(seconds: int) -> Iterator[None]:
    """Ctrl-C ends the sampling, and not the command."""
    yield
    end, count = time.monotonic() + seconds, 1
    if seconds:
        with progress_shown() as progress:
            while (left := end - time.monotonic()) > 0:
                progress("samples (Ctrl-C ends it)", count)
                try:
                    time.sleep(min(_SAMPLE_SECONDS, left))
                except KeyboardInterrupt:
                    return
                count += 1
                yield


def _parse_ratio(text: str | None) -> float | None:
    if text is not None and not 1 <= (decimal(text) or 0) < 10:
        raise InputError(f"--ratio is {quoted(text)}; expected a decimal from 1 to below 10, like 1.5")
    return decimal(text) if text else None


def _parse_period(text: str | None, settings: Settings) -> int:
    if text is None:
        return 0
    if not settings.live:
        raise InputError("--sample needs a cluster; a snapshot has only one sample")
    if not re.fullmatch(r"([0-9]{1,5}[smh])+", text):
        raise InputError(f"--sample is {quoted(text)}; expected a time like 90s, 30m or 1h")
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall("([0-9]+)(.)", text))
