"""``make bench``: measure the workloads beside their peers, and print the tables of the manual."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from asv_benches._data import MissingDataError
from asv_benches._measure import Measurement, Timing, measure
from asv_benches._scoreboard import draw, scoreboard, table_rows
from asv_benches._workload import TINY, Figure, Peer, Workload, module_names

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
WORSE = "**worse**"


def main() -> int:
    modules = module_names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=modules, help="module, or module.workload")
    parser.add_argument("--write", action="store_true", help=f"replace the modules' tables in {PAGE.name}")
    parser.add_argument("--patience", type=float, default=2, help="stop a peer at this many times its floor")
    options = parser.parse_args()
    worse = False
    for choice in options.only:
        module, _, name = choice.partition(".")
        if module not in modules or (name and options.write):
            parser.error(f"choose from {', '.join(modules)}; --write takes whole modules")
        text = "\n".join(report(module, name, options.patience))
        print(f"## {module}\n\n{text}\n", flush=True)
        worse |= WORSE in text
        if options.write:
            write_section(module, without_floors(text))
            write_scoreboard()
    return int(worse)


def report(module: str, only: str, patience: float) -> Iterator[str]:
    table = import_module(f"asv_benches.{module}")
    timed, figures = [], []
    for row in [*getattr(table, "WORKLOADS", []), *getattr(table, "FIGURES", [])]:
        if only in ("", row.name):
            print(f"measuring {module}.{row.name}", file=sys.stderr, flush=True)
            try:
                if isinstance(row, Figure):
                    figures.append(figure_row(row, row.measure(1)))
                else:
                    row.data(TINY)
                    timed.append((row, measure(module, row, patience)))
            except MissingDataError as error:
                print(f"  skipped: {error}", file=sys.stderr)
    yield from markdown(
        ["Workload", "Peer", "Ours", "Peer's", "Ratio", "Floor", "Our quality", "Peer's"],
        (
            peer_row(workload, found.ours, peer, timing)
            for workload, found in timed
            for peer, timing in zip(workload.peers, found.peers, strict=True)
        ),
    )
    yield from markdown(
        [
            "Workload",
            "One thread",
            "Gain from all threads",
            "Extra memory",
            "Ten times the size",
            "Compilation",
        ],
        (own_row(*row) for row in timed),
    )
    yield from markdown(["Figure", "Measured", "Floor"], figures)
    yield machine()


def peer_row(workload: Workload, ours: Timing, peer: Peer, theirs: Timing) -> list[str]:
    # A peer that finished some rounds and overran a later one is slower than their median says.
    seconds, prefix = (theirs.seconds, "") if theirs.times else (theirs.stopped_at, "> ")
    ratio, quality = seconds / ours.seconds, f"{ours.quality:.8g}"
    if theirs.quality is not None:
        shortfall = (ours.quality - theirs.quality) * (-1 if workload.maximise else 1)
        quality += "" if shortfall <= peer.slack * abs(theirs.quality) else f" {WORSE}"
    return [
        workload.title,
        peer.name,
        duration(ours.seconds),
        prefix + duration(seconds),
        f"{prefix}{ratio:,.{2 if ratio < 10 else 0}f}",
        floor(peer.floor, peer.floor is None or ratio >= peer.floor),
        quality,
        "stopped" if theirs.quality is None else f"{theirs.quality:.8g}",
    ]


def own_row(workload: Workload, found: Measurement) -> list[str]:
    gain, least = found.ours.seconds / found.threaded.seconds, workload.thread_floor
    return [
        workload.title,
        duration(found.ours.seconds),
        f"{gain:.2f}" + (f" (floor {floor(least, gain >= least)})" if least else ""),
        f"{found.peak_bytes / 1e6:,.1f} MB",
        f"{found.ours.seconds / found.tenth.seconds:.1f} times" if workload.grows else "",
        f"{found.compilation:.1f} s",
    ]


def figure_row(figure: Figure, value: float) -> list[str]:
    target = ""
    if figure.at_most is not None:
        target = "at most " + floor(figure.at_most, value <= figure.at_most)
    elif figure.at_least is not None:
        target = "at least " + floor(figure.at_least, value >= figure.at_least)
    return [figure.title, f"{value:,.0f}" if value >= 1e4 else f"{value:.4g}", target]


def floor(value: float | None, met: bool) -> str:
    return "" if value is None else f"{value:g}" + ("" if met else " **missed**")


def without_floors(text: str) -> str:
    """The manual shows measurements, and the floors are for whoever runs them."""
    lines, column = [], None
    for line in re.sub(r" \(floor [^)]*\)", "", text).split("\n"):
        cells = line.split("|")
        column = cells.index(" Floor ") if " Floor " in cells else column if line.startswith("|") else None
        lines.append("|".join(cell for k, cell in enumerate(cells) if k != column))
    return "\n".join(lines)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def markdown(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    if rows := list(rows):
        for row in (header, ["---"] * len(header), *rows):
            yield f"| {' | '.join(row)} |"
        yield ""


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy", "scikit-learn"))
    processor = model[1] if model else platform.machine()
    software = f"Python {platform.python_version()}, {packages}"
    return f"Measured on {os.cpu_count()} cores of {processor}, with {software}."


def write_section(module: str, text: str) -> None:
    opening, closing = f"<!-- {module}: written by make bench -->", f"<!-- end of {module} -->"
    page = PAGE.read_text(encoding="utf-8")
    if opening not in page:
        page += f"\n## {module}\n\n{opening}\n{closing}\n"
    before, after = page.partition(opening)[0], page.partition(closing)[2]
    PAGE.write_text(f"{before}{opening}\n\n{text}\n\n{closing}{after}", encoding="utf-8")


def write_scoreboard() -> None:
    board = scoreboard(PAGE.read_text(encoding="utf-8"))
    header = ["Job", "Workloads", "Worst ratio, and its peer", "Best ratio, and its peer"]
    write_section("scoreboard", "\n".join(markdown(header, table_rows(board))).rstrip())
    draw(board, PAGE.with_name("scoreboard.svg"))


if __name__ == "__main__":
    sys.exit(main())
