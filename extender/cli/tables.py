"""What `explain`, `nodes` and `demand` print for people."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from extender.cli.terminal import Line, bar_width, plain, table
from extender.fit.reasons import FITS
from extender.gpu.lint import lint
from extender.kube.objects import Pod
from extender.kube.quantities import MIB, cpu_text
from extender.reports.demand import Demand
from extender.reports.explain import Explanation, NodeVerdict, ShareRequest
from extender.reports.nodes import Account, NodeReport, PodReport
from extender.text import some_of

_SHOWN_NODES, _NAMED_NODES = 20, 3
_BAR_WIDTH, _CARD_WIDTH = 20, 4
_ACCOUNT_HEADINGS = ("PHYSICAL", "RATIO", "POLICY", "PINNED", "SHARED", "FREE")


def nodes(reports: list[NodeReport]) -> Iterator[Line]:
    cards = ("CARDS (# whole, = shared)",) if any(node.cards for node in reports) else ()
    used = ("USED",) if any(node.used_milli is not None for node in reports) else ()
    rows = [
        [
            plain(node.name),
            *_account_cells(node),
            *[_used_cell(node.used_milli)] * len(used),
            _cpu_bar(node),
            _card_bars(node),
        ]
        for node in reports
    ]
    yield from table(("NODE", *_ACCOUNT_HEADINGS, *used, "CPU (# pinned, = shared)", *cards), rows)
    flags = defaultdict(list)
    for node in reports:
        for flag in node.flags:
            flags[flag].append(node.name)
    if flags:
        yield []
        yield plain("To fix:", "bold")
    for flag, names in flags.items():
        yield [(f"  {some_of(names, _NAMED_NODES)}: ", ""), (flag.code, "yellow"), (f": {flag.message}", "")]


def pods(reports: list[PodReport]) -> Iterator[Line]:
    def gpus(pod: PodReport) -> str:
        cards = ", ".join(pod.cards)
        if pod.card_part is not None:
            return f"{pod.card_part:.3g} of {cards}"
        return f"holds {cards}" if cards else f"{pod.whole_gpus} whole" if pod.whole_gpus else ""

    def use(pod: PodReport) -> Line:
        over = plain(f" ({cpu_text(pod.over_milli)} over its request)", "yellow") if pod.over_milli else []
        return _used_cell(pod.used_milli) + over

    used = ("USED",) if any(pod.used_milli is not None for pod in reports) else ()
    rows = [
        [
            plain(pod.name + " (terminating)" * pod.terminating),
            *map(plain, (str(pod.priority), cpu_text(pod.pinned_milli), cpu_text(pod.shared_milli))),
            *[use(pod)] * len(used),
            plain(gpus(pod)) if gpus(pod) else [],
        ]
        for pod in reports
    ]
    with_gpus = ("GPU",) if any(map(gpus, reports)) else ()
    yield from table(("POD", "PRIORITY", "PINNED", "SHARED", *used, *with_gpus), rows)


def explanation(report: Explanation, pod: Pod, show_all: bool) -> Iterator[Line]:
    fitting = [node for node in report.nodes if node.fits]
    over = sum(1 for node in fitting if node.over_allocatable_milli)
    bound = f" (it is bound to {report.bound_to})" if report.bound_to else ""
    scope = " that it may use" if report.excluded else ""
    yield plain(
        f"{report.pod} fits {len(fitting) - over:,} of {len(report.nodes):,} nodes{scope}{bound}", "bold"
    )
    counts = {count.reason: count.nodes for count in report.summary}
    counts |= {
        FITS: len(fitting) - over,
        "too little allocatable CPU (the scheduler's own check)": over,
    }
    for reason, nodes in Counter(counts).most_common():
        if nodes:
            yield plain(f"{nodes:>7,}  {reason}")
    if report.excluded:
        yield plain("Left out:")
        yield from (plain(f"{each.nodes:>7,}  {each.reason}") for each in report.excluded)
    if report.other_scheduler:
        yield plain(f"Not ours: {report.other_scheduler}", "yellow")
    if report.nearest_miss:
        yield plain(f"Nearest miss: {report.nearest_miss}")
    if report.preemption and report.placeholder:
        yield plain(f"Preemption: {report.preemption.message}")
        yield plain(f"Placeholder: {report.placeholder.message}")
    yield []
    yield from _pod_lines(report, pod)
    if not report.nodes:
        return
    yield []
    shown = report.nodes if show_all else _best_and_nearest(report.nodes, len(fitting))
    with_cards = bool(report.gpu.request)
    headings = ("NODE", *_ACCOUNT_HEADINGS, "NEED", "SCORE", *(["CARDS"] if with_cards else []), "VERDICT")
    yield from table(
        headings, [_verdict_cells(node, node.account, with_cards) for node in shown if node.account]
    )
    if len(shown) < len(report.nodes):
        yield plain(f"... and {len(report.nodes) - len(shown):,} more; --all shows them")
    yield []
    yield plain(
        "FREE = (PHYSICAL - PINNED) x RATIO - SHARED.  NEED = the pod's pinned x RATIO + its shared.", "dim"
    )
    yield plain(report.note, "dim")


def demand(report: Demand) -> Iterator[Line]:
    yield plain(f"Needed GPUs:   {report.needed_devices} (the sum of the shares)")
    yield plain(f"Packed GPUs:   {report.packed_devices} (when no share is split)")
    yield plain(
        f"Being added:   {report.scaling_devices} (at most {report.max_scaling_devices} on one new node)"
    )
    yield plain(f"Waiting pods:  {len(report.pods)}")
    yield from (plain(f"  {pod}") for pod in report.pods)
    yield from (plain(f"Skipped {each.pod}: {each.reason}", "yellow") for each in report.skipped)


def _pod_lines(report: Explanation, pod: Pod) -> Iterator[Line]:
    cost = report.cost
    yield plain(
        f"CPU: {cpu_text(cost.pinned_milli)} pinned, {cpu_text(cost.shared_milli)} shared; {cost.why}"
    )
    if report.gpu.request:
        yield plain(f"GPU: {_share_text(report.gpu.request)}")
    for problem in report.gpu.problems:
        yield plain(f"GPU: {problem.code}: {problem.message}", "red")
    yield from (plain(f"GPU: {warning}", "yellow") for warning in lint(pod))
    if not report.bound_to and (message := pod.condition("PodScheduled").message):
        yield plain(f"{pod.spec.scheduler_name} last said: {message}")
    elif not report.bound_to and pod.metadata.uid and not pod.status.conditions:
        yield plain(
            f"{pod.spec.scheduler_name} has said nothing of it yet; is that scheduler running?", "yellow"
        )


def _share_text(share: ShareRequest) -> str:
    size = f"{share.portion:g}" if share.portion else f"{(share.memory_bytes or 0) / MIB:g} MiB"
    return f"{size} of " + ("one card" if share.devices == 1 else f"each of {share.devices} cards")


def _best_and_nearest(verdicts: list[NodeVerdict], fitting: int) -> list[NodeVerdict]:
    best = min(fitting, max(_SHOWN_NODES // 2, _SHOWN_NODES - (len(verdicts) - fitting)))
    return verdicts[:best] + verdicts[fitting:][: _SHOWN_NODES - best]


def _used_cell(used_milli: int | None) -> Line:
    return plain("?" if used_milli is None else cpu_text(used_milli))


def _account_cells(account: Account) -> list[Line]:
    lowered = f", set {account.set_ratio:g}" if account.ratio < account.set_ratio else ""
    texts = (
        cpu_text(account.physical_milli),
        f"{account.ratio:g} ({account.ratio_source}{lowered})",
        f"{account.policy} ({account.policy_source})",
        *map(cpu_text, (account.pinned_milli, account.shared_milli, account.free_milli)),
    )
    return list(map(plain, texts))


def _verdict_cells(node: NodeVerdict, account: Account, with_cards: bool) -> list[Line]:
    verdict = plain(node.reason, "green" if node.fits else "red")
    if node.cards_to_hold:
        verdict = plain(f"fits; cards to hold first: {node.cards_to_hold}", "green")
    if node.fits and node.over_allocatable_milli:
        verdict = plain(f"fits, but allocatable is {cpu_text(node.over_allocatable_milli)} short", "yellow")
    numbers = [plain(cpu_text(node.need_milli)), plain(str(node.score))]
    return [
        plain(node.name),
        *_account_cells(account),
        *numbers,
        *([_card_bars(account)] if with_cards else []),
        verdict,
    ]


def _cpu_bar(account: Account) -> Line:
    total = max(account.physical_milli * account.ratio, 1)
    pinned = bar_width(account.pinned_milli * account.ratio / total, _BAR_WIDTH)
    busy = account.pinned_milli or account.shared_milli
    used = max(bar_width(1 - account.free_milli / total, _BAR_WIDTH) if busy else 0, pinned)
    return [("#" * pinned, "magenta"), ("=" * (used - pinned), "cyan"), ("." * (_BAR_WIDTH - used), "dim")]


def _card_bars(account: Account) -> Line:
    line: Line = []
    first_whole = max(len(account.cards) - account.whole_gpus, len(account.shared_cards))
    for position, used in enumerate(account.cards):
        width = bar_width(used, _CARD_WIDTH)
        bar = [("=" * width, "cyan"), ("." * (_CARD_WIDTH - width), "dim")]
        whole = position >= first_whole and not used
        line += [
            (" [" if line else "[", ""),
            *(plain("#" * _CARD_WIDTH, "magenta") if whole else bar),
            ("]", ""),
        ]
    sizes = (
        [account.card_memory_bytes]
        if account.card_memory_bytes
        else [c.memory_bytes for c in account.shared_cards]
    )
    if line and any(sizes):
        line += plain(f" of {', '.join(str(size // MIB) if size else '?' for size in sizes)} MiB")
    return line
