"""How filter, preempt and the plan of holders grow with their input. It needs no cluster."""

import time
from statistics import median
from types import SimpleNamespace

from extender.controllers.context import Context
from extender.controllers.holders.pods import HolderPods
from extender.controllers.holders.waiting import Outlook, WaitingSharesController
from extender.fit.reasons import Reason
from extender.scheduling.preempt import Victims
from extender.scheduling.service import Scheduling
from extender.settings import Settings
from extender.state.cluster import ClusterState
from tests.builders import POOL, budget, gpu_node, node, pod, pod_info, put, share, with_claim


def _scheduling(nodes, *trees):
    settings, names = Settings(), [f"n{number}" for number in range(nodes)]
    return Scheduling(
        put(ClusterState(settings), *(node(name, ratio=2) for name in names), *trees), settings
    ), names


def _milliseconds(call, rounds):
    times = []
    for number in range(rounds):
        started = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - started)
    return median(times) * 1000


def _filter(nominated):
    waiting = (
        pod(f"p{n}", 4, priority=n % 3 * 50, status={"nominatedNodeName": f"n{n * 7}"})
        for n in range(nominated)
    )
    scheduling, names = _scheduling(5000, *waiting)
    asking = [pod_info(pod(cpu=2, priority=priority)) for priority in (0, 50, 1000)]
    return _milliseconds(
        lambda n: scheduling.filter.for_scheduler(asking[n % 3], names[:500], None, 0, 100), 300
    )


def _cycle(make):
    scheduling, names = _scheduling(5000)

    def cycle(number):
        asking = pod_info(make(pod(f"p{number}", 1)))
        scheduling.prioritize(
            asking, scheduling.filter.for_scheduler(asking, names[:500], None, 0, 100).fitting, None, True
        )
        scheduling.state.ledger.drop_pod(f"default/p{number - 3}")

    return _milliseconds(cycle, 100)


def _preempt(nodes):
    def labels(number):
        return {"tier": "web", "app": f"app-{number % (2 * nodes)}"}

    running = (pod(f"p{n}", 1, on=f"n{n // 32}", labels=labels(n)) for n in range(32 * nodes))
    scheduling, names = _scheduling(
        nodes, *running, *(budget(f"b{n}", labels(n), 1) for n in range(2 * nodes))
    )
    given = {name: Victims({f"default/p{32 * n}": 0}, 0) for n, name in enumerate(names)}
    return _milliseconds(
        lambda n: scheduling.preemptor.preempt(pod_info(pod(f"u{n}", 4, True, priority=9)), given), 5
    )


def _plan_holders(nodes):
    """Two waiting shares of mixed sizes for each node, and every node offered to each."""
    settings, names = Settings(gpu_pool=POOL), [f"n{number}" for number in range(nodes)]
    said = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": Reason.CARD_NOT_HELD,
    }
    sizes = "0.1", "0.25", "0.6", "8192"
    shares = [
        share(f"s{n}", sizes[n % 4], cpu=1 + n % 3, status={"conditions": [said]}) for n in range(2 * nodes)
    ]
    state = put(ClusterState(settings), *(gpu_node(name, cards=8) for name in names), *shares)
    scheduling = Scheduling(state, settings)
    for each in shares:
        scheduling.filter.for_scheduler(pod_info(each), names, None, 0)
    context = Context(state, settings, None, None, SimpleNamespace(leads=lambda: False))
    return _milliseconds(
        lambda n: WaitingSharesController(context, HolderPods(context), Outlook()).reconcile(), 5
    )


def measure():
    small, large = _plan_holders(100), _plan_holders(1000)
    print(
        f"\nholders for 200 shares on 100 nodes: {small:.0f} ms; ten times both: {large:.0f} ms, {large / small:.1f}x"
    )
    print("\nwithout HTTP, 500 of 5,000 nodes, keep=100")
    print("  filter with nominated pods: " + ", ".join(f"{n}: {_filter(n):.2f} ms" for n in (0, 50, 500)))
    print(
        f"  filter + prioritize: {_cycle(lambda tree: tree):.2f} ms; with a volume claim {_cycle(with_claim):.2f} ms"
    )
    small, large = _preempt(50), _preempt(500)
    print(
        f"preempt, 50 nodes and 100 budgets: {small:.0f} ms; ten times both: {large:.0f} ms, {large / small:.1f}x"
    )
