"""Draws each cost as a multiple of Go's, on a logarithmic axis, as SVG."""

import math

from .workloads import RUNTIMES, UNSUPPORTED, Row

WIDTH, TOP, BOTTOM, ROW = 880, 100, 40, 24
NAMES_END, RATIOS_END, PLOT_START, PLOT_END, NOTES_START = 140, 192, 220, 700, 718
# The axis reaches this many doublings to either side of Go.
REACH = 4

# The chart brings its own background, so it can be read whatever the page's is.
STYLE = """
text { font: 13px Helvetica, Arial, "DejaVu Sans", sans-serif; fill: #1f2328 }
.title { font-size: 16px } .title, .ratio { font-weight: bold } .faint { fill: #59636e; font-size: 12px }
.panel { fill: #ffffff; stroke: #d1d9e0 } .stripe { fill: #f3f5f7 } .grid { stroke: #d1d9e0 } .go { stroke: #1f2328 }
.cheaper { fill: #56a8e6 } .dearer { fill: #ee8a70 } .tokio { fill: #6f3fc4 } .may { fill: #8a6100 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .faint { fill: #9ba4ae }
  .panel { fill: #0d1117; stroke: #3d444d } .stripe { fill: #171d25 } .grid { stroke: #3d444d } .go { stroke: #e6edf3 }
  .cheaper { fill: #2474b8 } .dearer { fill: #b8492e } .tokio { fill: #cdb0ff } .may { fill: #f0c24b }
}
"""


def position(ratio: float) -> float:
    doublings = math.log2(min(max(ratio, 2**-REACH), 2**REACH))
    return round(PLOT_START + (doublings + REACH) / (2 * REACH) * (PLOT_END - PLOT_START), 1)


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 4}" class="{style}" text-anchor="{anchor}">{words}</text>'


def bar(start: float, end: float, y: float, style: str) -> str:
    return f'<rect x="{min(start, end)}" y="{y - 8}" width="{abs(end - start):.1f}" height="16" class="{style}"/>'


def stripe(top: int) -> str:
    return f'<rect x="8" y="{top}" width="{WIDTH - 16}" height="{ROW}" class="stripe"/>'


def marker(peer: str, x: float, y: float) -> str:
    """The shapes differ too, for those who cannot tell the colours apart."""
    if peer == "tokio":
        return f'<circle cx="{x}" cy="{y}" r="4.5" class="tokio"/>'
    return f'<path d="M{x} {y - 5}l5.5 10h-11z" class="may"/>'


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.01 <= ratio < 10 else f"{ratio:.0f}" if ratio >= 10 else "&lt;0.01"


def heading() -> list[str]:
    return [
        text(20, 24, "Cost as a multiple of Go's: further left is better", "title"),
        bar(20, 44, 54, "cheaper"),
        text(50, 54, "gopark, cheaper than Go"),
        bar(230, 254, 54, "dearer"),
        text(260, 54, "gopark, dearer than Go"),
        marker("tokio", 440, 54),
        text(451, 54, "Tokio"),
        marker("may", 515, 54),
        text(526, 54, "May"),
        text(RATIOS_END, TOP - 12, "gopark", "faint", "end"),
    ]


def axis(end: int) -> list[str]:
    shapes = []
    for doublings in range(-REACH, REACH + 1):
        x = position(2**doublings)
        label = "Go" if doublings == 0 else f"{2**doublings}×" if doublings > 0 else f"1/{2**-doublings}"
        shapes.append(f'<line x1="{x}" x2="{x}" y1="{TOP}" y2="{end}" class="{"grid" if doublings else "go"}"/>')
        shapes += [text(x, y, label, "faint" if doublings else "ratio", "middle") for y in (TOP - 12, end + 14)]
    return shapes


def plot(row: Row, y: float) -> list[str]:
    shapes = [text(NAMES_END, y, row.name, anchor="end")]
    if (ours := row.of_go()) is not None:
        shapes.append(text(RATIOS_END, y, times(ours), "ratio", "end"))
        shapes.append(bar(position(1), position(ours), y, "cheaper" if ours <= 1 else "dearer"))
    notes = [f"{RUNTIMES[r]} {cell}" for r, cell in row.cells.items() if isinstance(cell, str) and cell != UNSUPPORTED]
    # A little apart, so that neither hides the other.
    for peer, shift in [("tokio", -3), ("may", 3)]:
        if (ratio := row.of_go(peer)) is not None:
            shapes.append(marker(peer, position(ratio), y + shift))
            if not 2**-REACH <= ratio <= 2**REACH:
                notes.append(f"{RUNTIMES[peer]} {times(ratio)}×")
    return shapes + [text(NOTES_START, y, ", ".join(notes), "faint")] * bool(notes)


def draw(rows: list[Row]) -> str:
    end = TOP + ROW * len(rows)
    height = end + BOTTOM
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        "<title>The cost of each workload on gopark, Tokio and May, as a multiple of its cost on Go</title>",
        f"<style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6" class="panel"/>',
        *(stripe(y) for y in range(TOP, end, 2 * ROW)),
        *heading(),
        *axis(end),
        *(shape for i, row in enumerate(rows) for shape in plot(row, TOP + ROW * i + ROW // 2)),
        "</svg>\n",
    ]
    return "\n".join(shapes)
