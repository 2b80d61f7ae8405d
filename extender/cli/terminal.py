"""Text for a terminal. It goes out as rich's segments: never read as markup, and quick at 5,000 rows."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from extender.text import printable

# Pieces of text, each with its style.
Line = list[tuple[str, str]]


def print_lines(lines: Iterable[Line]) -> None:
    segments = []
    for line in lines:
        segments += [Segment(printable(text), Style.parse(style) if style else None) for text, style in line]
        segments.append(Segment.line())
    Console().print(Segments(segments), crop=False)


def plain(text: str, style: str = "") -> Line:
    return [(text, style)]


def bar_width(part: float, width: int) -> int:
    """Any use shows, and only a full bar looks full."""
    return 0 if part <= 0 else width if part >= 1 else min(max(round(part * width), 1), width - 1)


def table(headings: tuple[str, ...], rows: list[list[Line]]) -> Iterator[Line]:
    rows = [[plain(heading, "bold") for heading in headings], *rows]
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
