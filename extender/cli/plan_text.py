"""What `plan` prints for people."""

from collections.abc import Iterator

from extender.cli.terminal import Line, bar_width, plain
from extender.reports.plan.gain import HIGHEST_RATIO
from extender.reports.plan.report import Measured, Plan, PoolPlan
from extender.text import some_of

_BAR_WIDTH, _NAMED_PODS = 30, 5


def plan_lines(plan: Plan, advised: bool) -> Iterator[Line]:
    for pool in plan.pools:
        yield plain(f"{pool.name}: {_count(pool.nodes, 'node')}, now at ratio {pool.ratio_now:g}", "bold")
        yield from _bars(pool)
        for text, style in _findings(pool, plan.target_cpu_usage, advised):
            yield plain(f"  {text}", style)
        yield []
    if plan.unjudged_pods:
        what = "volumes, devices, ports or other pods' places"
        yield plain(
            f"Not counted, since they also depend on {what}: {some_of(plan.unjudged_pods, _NAMED_PODS)}"
        )
    yield plain(f"Measured: {plan.measured}.", "dim")
    if plan.commands:
        yield []
        yield plain(
            "To apply it, and for new nodes put the same keys as labels in each pool's template:", "bold"
        )
        yield from (plain(f"  {command}") for command in plan.commands)


def _bars(pool: PoolPlan) -> Iterator[Line]:
    rows = [("physical", pool.physical_milli, ""), ("requested", pool.requested_milli, "cyan")]
    rows.append(("pinned", pool.pinned_milli, "magenta"))
    rows += [("used", pool.measured.used_milli, "green")] if pool.measured else []
    longest = max(1, *(milli for _, milli, _ in rows))
    for name, milli, style in rows:
        bar = "#" * bar_width(milli / longest, _BAR_WIDTH)
        yield [(f"  {name:10}{_cores(milli):>8}", ""), (f"  {bar}" if bar else "", style)]


def _findings(pool: PoolPlan, target: float, advised: bool) -> Iterator[tuple[str, str]]:
    if pool.measured:
        yield from _use(pool, pool.measured, target)
    if not pool.ratio:
        why = "no node has a sample" if not pool.measured else "nothing requests its shared cores"
        why = "the control plane is left alone" if pool.name == "control plane" else why
        yield f"No ratio is advised: {why}.", ""
        return
    limit = f"{pool.limited_by} fills these nodes first, and is {pool.limit_full or 0:.0%} taken"
    if pool.gained_milli > 0:
        why = f"; beyond that, {limit}" if pool.limited_by else ""
        most = ", the most that is advised," if advised and pool.ratio == HIGHEST_RATIO else ""
        yield f"Ratio {pool.ratio:g}{most} gains {_cores(pool.gained_milli)} cores{why}.", "green"
    elif pool.gained_milli < 0:
        yield (
            f"Ratio {pool.ratio:g} gives up {_cores(-pool.gained_milli)} cores. No running pod is disturbed.",
            "yellow",
        )
    elif pool.limited_by:
        yield f"A higher ratio gains nothing for pods like these: {limit}.", "yellow"
    else:
        yield "There is nothing to gain." if advised else f"Ratio {pool.ratio:g} changes nothing.", ""
    if not advised and pool.usage_when_full is not None:
        style = "yellow" if pool.usage_when_full > target else ""
        yield (
            f"Full at that ratio, its pods would want {pool.usage_when_full:.0%} of the shared cores.",
            style,
        )
    if pods := pool.pending_pods:
        yield f"{_count(len(pods), 'Pending pod')} would fit: {some_of(pods, _NAMED_PODS)}.", ""
    if pool.nodes_needed != pool.nodes_needed_now:
        needed = f"{_count(pool.nodes_needed or 0, 'node')}, where today they need {pool.nodes_needed_now}"
        yield f"Packed tightly, the running pods would need {needed}.", ""
    yield from ((f"Mind: {risk.message}.", "yellow") for risk in pool.risks)


def _use(pool: PoolPlan, measured: Measured, target: float) -> Iterator[tuple[str, str]]:
    if measured.nodes < pool.nodes:
        yield f"Only {measured.nodes:,} of its nodes have a sample.", "yellow"
    if pool.supported_ratio is not None:
        requested, used = _cores(measured.shared_requested_milli), _cores(measured.shared_used_milli)
        arithmetic = f"{target:g} (the target) x {requested} requested / {used} used, pinned cores aside"
        yield f"The use supports a ratio of {pool.supported_ratio:g} = {arithmetic}.", ""
    if measured.busiest_node_usage > target:
        yield f"{measured.busiest_node} is {measured.busiest_node_usage:.0%} busy already.", "yellow"


def _cores(milli: int) -> str:
    return f"{milli / 1000:,.{1 if milli >= 1000 else 3}f}".rstrip("0").rstrip(".")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
