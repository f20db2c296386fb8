"""Writes the results into docs/performance.md, between its markers, and draws their chart."""

import sys

from . import chart
from .programs import PROJECT
from .results import Results
from .workloads import RUNTIMES, Row

PAGE = PROJECT / "docs/performance.md"
BEGIN, END = "<!-- results: written by bench/compare --write -->", "<!-- end of results -->"


def figure(cell: float | str) -> str:
    return cell if isinstance(cell, str) else f"{cell:,.{1 if cell < 100 else 0}f}"


def ratio(value: float | None) -> str:
    if value is None:
        return "-"
    return "<0.01" if value < 0.01 else f"{value:.2f}"


def table(header: list[str], words: int, lines: list[list[str]]) -> str:
    """The first `words` columns are set left, and the others right."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *lines])


def main_table(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        goal = f"{row.workload.of_go}, {row.workload.of_best or '-'}"
        figures = [figure(row.cells[runtime]) for runtime in RUNTIMES]
        met = "yes" if row.meets_goal() else "**no**"
        return [row.name, row.workload.unit, *figures, ratio(row.of_go()), ratio(row.of_best()), goal, met]

    header = ["Workload", "Unit", *RUNTIMES.values(), "Of Go", "Of best peer", "Goals", "Met"]
    return table(header, 2, [line(row) for row in rows])


def procs_table(results: Results) -> str:
    counts = results.other_procs()
    cells: dict[str, dict[int, str]] = {}
    for procs in counts:
        for row in results.rows(procs):
            cells.setdefault(row.name, {})[procs] = f"{figure(row.cells['gopark'])} ({ratio(row.of_go())})"
    lines = [[name, *(by_procs.get(procs, "") for procs in counts)] for name, by_procs in cells.items()]
    return table(["Workload", *(f"`--procs {procs}`" for procs in counts)], 1, lines)


def write(results: Results) -> None:
    setup = results.setup
    rows = results.rows(setup["cores"])
    parts = [
        f"![Each cost as a multiple of Go's]({PAGE.stem}.svg)",
        main_table(rows),
        f"- Hardware: {setup['cores']} cores of {setup['hardware']}.\n"
        f"- Versions: {setup['versions']}.\n"
        f"- The `latency` rows are at {setup['rate']:,} requests a second, and `http-half` is at half of that.",
    ]
    if results.other_procs():
        parts += ["With other numbers of processors on the same cores, gopark's cost (and its multiple of Go's) is:"]
        parts += [procs_table(results)]
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        sys.exit(f"compare: {PAGE} must have the line {BEGIN} and then the line {END}")
    PAGE.write_text("\n\n".join([before + BEGIN, *parts, END + after]))
    PAGE.with_suffix(".svg").write_text(chart.draw(rows))
