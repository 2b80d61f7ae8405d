"""Reports on a terminal. Text goes out as rich's segments: never read as markup, and quick at 5,000 rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from extender.fit.reasons import FITS
from extender.gpu.lint import lint
from extender.kube.objects import Pod
from extender.kube.quantities import MIB, cpu_text
from extender.reports.demand import Demand
from extender.reports.explain import Explanation, NodeVerdict, ShareRequest
from extender.reports.nodes import Account, NodeReport, PodReport
from extender.text import printable

# Pieces of text, each with its style.
Line = list[tuple[str, str]]

_SHOWN_NODES, _NAMED_NODES = 20, 3
_BAR_WIDTH, _CARD_WIDTH = 20, 4
_ACCOUNT_HEADINGS = ("PHYSICAL", "RATIO", "POLICY", "PINNED", "SHARED", "FREE")


def print_lines(lines: Iterable[Line]) -> None:
    segments = []
    for line in lines:
        segments += [Segment(printable(text), Style.parse(style) if style else None) for text, style in line]
        segments.append(Segment.line())
    Console().print(Segments(segments), crop=False)


def nodes(reports: list[NodeReport]) -> Iterator[Line]:
    cards = ("CARDS (# whole, = shared)",) if any(node.cards for node in reports) else ()
    rows = [[_text(node.name), *_account_cells(node), _cpu_bar(node), _card_bars(node)] for node in reports]
    yield from _table(("NODE", *_ACCOUNT_HEADINGS, "CPU (# pinned, = shared)", *cards), rows)
    flags = defaultdict(list)
    for node in reports:
        for flag in node.flags:
            flags[flag].append(node.name)
    if flags:
        yield []
        yield _text("To fix:", "bold")
    for flag, names in flags.items():
        more = f" and {len(names) - _NAMED_NODES:,} more" if len(names) > _NAMED_NODES else ""
        yield [
            (f"  {', '.join(names[:_NAMED_NODES])}{more}: ", ""),
            (flag.code, "yellow"),
            (f": {flag.message}", ""),
        ]


def pods(reports: list[PodReport]) -> Iterator[Line]:
    def gpus(pod: PodReport) -> str:
        cards = ", ".join(pod.cards)
        if pod.card_part is not None:
            return f"{pod.card_part:.3g} of {cards}"
        return f"holds {cards}" if cards else f"{pod.whole_gpus} whole" if pod.whole_gpus else ""

    rows = [
        (
            pod.name + " (terminating)" * pod.terminating,
            str(pod.priority),
            cpu_text(pod.pinned_milli),
            cpu_text(pod.shared_milli),
            gpus(pod),
        )
        for pod in reports
    ]
    headings = ("POD", "PRIORITY", "PINNED", "SHARED", *(["GPU"] if any(row[-1] for row in rows) else []))
    yield from _table(headings, [[_text(cell) if cell else [] for cell in row] for row in rows])


def explanation(report: Explanation, pod: Pod, show_all: bool) -> Iterator[Line]:
    fitting = [node for node in report.nodes if node.fits]
    over = sum(1 for node in fitting if node.over_allocatable_milli)
    bound = f" (it is bound to {report.bound_to})" if report.bound_to else ""
    scope = " that it may use" if report.excluded else ""
    yield _text(
        f"{report.pod} fits {len(fitting) - over:,} of {len(report.nodes):,} nodes{scope}{bound}", "bold"
    )
    counts = {count.reason: count.nodes for count in report.summary}
    counts |= {
        FITS: len(fitting) - over,
        "too little allocatable CPU (the scheduler's own check)": over,
    }
    for reason, nodes in Counter(counts).most_common():
        if nodes:
            yield _text(f"{nodes:>7,}  {reason}")
    if report.excluded:
        yield _text("Left out:")
        yield from (_text(f"{each.nodes:>7,}  {each.reason}") for each in report.excluded)
    if report.other_scheduler:
        yield _text(f"Not ours: {report.other_scheduler}", "yellow")
    if report.nearest_miss:
        yield _text(f"Nearest miss: {report.nearest_miss}")
    if report.preemption and report.placeholder:
        yield _text(f"Preemption: {report.preemption.message}")
        yield _text(f"Placeholder: {report.placeholder.message}")
    yield []
    yield from _pod_lines(report, pod)
    if not report.nodes:
        return
    yield []
    shown = report.nodes if show_all else _best_and_nearest(report.nodes, len(fitting))
    with_cards = bool(report.gpu.request)
    headings = ("NODE", *_ACCOUNT_HEADINGS, "NEED", "SCORE", *(["CARDS"] if with_cards else []), "VERDICT")
    yield from _table(
        headings, [_verdict_cells(node, node.account, with_cards) for node in shown if node.account]
    )
    if len(shown) < len(report.nodes):
        yield _text(f"... and {len(report.nodes) - len(shown):,} more; --all shows them")
    yield []
    yield _text(
        "FREE = (PHYSICAL - PINNED) x RATIO - SHARED.  NEED = the pod's pinned x RATIO + its shared.", "dim"
    )
    yield _text(report.note, "dim")


def demand(report: Demand) -> Iterator[Line]:
    yield _text(f"Needed GPUs:   {report.needed_devices} (the sum of the shares)")
    yield _text(f"Packed GPUs:   {report.packed_devices} (when no share is split)")
    yield _text(
        f"Being added:   {report.scaling_devices} (at most {report.max_scaling_devices} on one new node)"
    )
    yield _text(f"Waiting pods:  {len(report.pods)}")
    yield from (_text(f"  {pod}") for pod in report.pods)
    yield from (_text(f"Skipped {each.pod}: {each.reason}", "yellow") for each in report.skipped)


def _pod_lines(report: Explanation, pod: Pod) -> Iterator[Line]:
    cost = report.cost
    yield _text(
        f"CPU: {cpu_text(cost.pinned_milli)} pinned, {cpu_text(cost.shared_milli)} shared; {cost.why}"
    )
    if report.gpu.request:
        yield _text(f"GPU: {_share_text(report.gpu.request)}")
    for problem in report.gpu.problems:
        yield _text(f"GPU: {problem.code}: {problem.message}", "red")
    yield from (_text(f"GPU: {warning}", "yellow") for warning in lint(pod))
    if not report.bound_to and (message := pod.condition("PodScheduled").message):
        yield _text(f"{pod.spec.scheduler_name} last said: {message}")
    elif not report.bound_to and pod.metadata.uid and not pod.status.conditions:
        yield _text(
            f"{pod.spec.scheduler_name} has said nothing of it yet; is that scheduler running?", "yellow"
        )


def _share_text(share: ShareRequest) -> str:
    size = f"{share.portion:g}" if share.portion else f"{(share.memory_bytes or 0) / MIB:g} MiB"
    return f"{size} of " + ("one card" if share.devices == 1 else f"each of {share.devices} cards")


def _best_and_nearest(verdicts: list[NodeVerdict], fitting: int) -> list[NodeVerdict]:
    best = min(fitting, max(_SHOWN_NODES // 2, _SHOWN_NODES - (len(verdicts) - fitting)))
    return verdicts[:best] + verdicts[fitting:][: _SHOWN_NODES - best]


def _text(text: str, style: str = "") -> Line:
    return [(text, style)]


def _account_cells(account: Account) -> list[Line]:
    texts = (
        cpu_text(account.physical_milli),
        f"{account.ratio:g} ({account.ratio_source})",
        f"{account.policy} ({account.policy_source})",
        *map(cpu_text, (account.pinned_milli, account.shared_milli, account.free_milli)),
    )
    return list(map(_text, texts))


def _verdict_cells(node: NodeVerdict, account: Account, with_cards: bool) -> list[Line]:
    verdict = _text(node.reason, "green" if node.fits else "red")
    if node.cards_to_hold:
        verdict = _text(f"fits; cards to hold first: {node.cards_to_hold}", "green")
    if node.fits and node.over_allocatable_milli:
        verdict = _text(f"fits, but allocatable is {cpu_text(node.over_allocatable_milli)} short", "yellow")
    numbers = [_text(cpu_text(node.need_milli)), _text(str(node.score))]
    return [
        _text(node.name),
        *_account_cells(account),
        *numbers,
        *([_card_bars(account)] if with_cards else []),
        verdict,
    ]


def _width(part: float, width: int) -> int:
    """Any use shows, and only a full bar looks full."""
    return 0 if part <= 0 else width if part >= 1 else min(max(round(part * width), 1), width - 1)


def _cpu_bar(account: Account) -> Line:
    total = max(account.physical_milli * account.ratio, 1)
    pinned = _width(account.pinned_milli * account.ratio / total, _BAR_WIDTH)
    busy = account.pinned_milli or account.shared_milli
    used = max(_width(1 - account.free_milli / total, _BAR_WIDTH) if busy else 0, pinned)
    return [("#" * pinned, "magenta"), ("=" * (used - pinned), "cyan"), ("." * (_BAR_WIDTH - used), "dim")]


def _card_bars(account: Account) -> Line:
    line: Line = []
    first_whole = max(len(account.cards) - account.whole_gpus, len(account.shared_cards))
    for position, used in enumerate(account.cards):
        width = _width(used, _CARD_WIDTH)
        bar = [("=" * width, "cyan"), ("." * (_CARD_WIDTH - width), "dim")]
        whole = position >= first_whole and not used
        line += [
            (" [" if line else "[", ""),
            *(_text("#" * _CARD_WIDTH, "magenta") if whole else bar),
            ("]", ""),
        ]
    sizes = (
        [account.card_memory_bytes]
        if account.card_memory_bytes
        else [c.memory_bytes for c in account.shared_cards]
    )
    if line and any(sizes):
        line += _text(f" of {', '.join(str(size // MIB) if size else '?' for size in sizes)} MiB")
    return line


def _table(headings: tuple[str, ...], rows: list[list[Line]]) -> Iterator[Line]:
    rows = [[_text(heading, "bold") for heading in headings], *rows]
    lengths = [[sum(len(printable(text)) for text, _ in cell) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*lengths, strict=False)]
    for row, row_lengths in zip(rows, lengths, strict=True):
        line: Line = []
        padding = 0
        for cell, length, width in zip(row, row_lengths, widths, strict=False):
            if cell:
                line += [(" " * padding, ""), *cell]
                padding = 0
            padding += width - length + 2
        yield line
