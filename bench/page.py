"""Writes the scoreboard's tables and chart into the manual."""

import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.engines import execute
from bench.models import TARGETS
from bench.peers import PACKAGES, TITLES
from bench.score import OURS, Score

MEBIBYTE = 1 << 20


@dataclass
class Board:
    command: str
    scores: list[Score] = field(default_factory=list)
    profiles: list[dict[str, Any]] = field(default_factory=list)  # one for each thread count
    rebind_ms: dict[str, float] = field(default_factory=dict)

    def timed(self, targeted: bool) -> list[Score]:
        return [s for s in self.scores if not s.failure and (s.model in TARGETS) == targeted]


def table(header: list[str], rows: Iterable[list[object]]) -> str:
    lines: list[Sequence[object]] = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}" if value < 100 else f"{value:.0f}"


def peers_in(scores: list[Score]) -> list[str]:
    return [peer for peer in TITLES if any(peer in score.ms for score in scores)]


def speed_table(scores: list[Score]) -> str:
    peers = peers_in(scores)
    targeted = all(score.model in TARGETS for score in scores)
    header = ["model", "threads", "aclc, ms", *(f"{TITLES[peer]}, ms" for peer in peers), "ratio"]
    rows: list[list[object]] = [
        [score.model, score.threads]
        + [milliseconds(score.ms.get(name)) for name in (OURS, *peers)]
        + [f"**{score.ratio:.2f}**"]
        + [TARGETS.get(score.model)] * targeted
        + [f"{score.error:.0e}" + ("" if score.right else " (over budget)")]
        for score in scores
    ]
    return table(header + ["target"] * targeted + ["error"], rows)


def summary(scores: list[Score]) -> str:
    lines = []
    for threads in sorted({score.threads for score in scores}):
        ratios = [score.ratio for score in scores if score.threads == threads]
        lines.append(
            f"- Threads: {threads}. Geometric mean {statistics.geometric_mean(ratios):.2f}, "
            f"lowest {min(ratios):.2f}; {sum(ratio < 1 for ratio in ratios)} of {len(ratios)} "
            "are slower than a peer."
        )
    return "\n".join(lines)


def footprint_table(scores: list[Score]) -> str:
    header = ["model", "threads", "first result, ms", "target", "peak memory, MiB", "target"]
    rows: list[list[object]] = [
        [
            score.model,
            score.threads,
            milliseconds(score.start_ms),
            milliseconds(2.5 * score.ms[OURS] + 3),
            f"{score.peak_bytes / MEBIBYTE:.0f}",
            f"{score.file_bytes / MEBIBYTE + 24:.0f}",
        ]
        for score in scores
    ]
    return table(header, rows)


def setting(command: str, scores: list[Score]) -> str:
    processor = re.search(r"Model name: *(.*)", execute("lscpu"))
    peers = ", ".join(
        f"{TITLES[peer]} {metadata.version(PACKAGES[peer])}" for peer in peers_in(scores)
    )
    name = processor[1] if processor else platform.machine()
    return f"Measured by `{command}` on {name}, beside {peers}."


def machine(board: Board) -> str:
    rows: list[list[object]] = [
        [
            profile["threads"],
            profile["backend"],
            *(f"{x:.0f}" for x in profile["ceilings"].values()),
        ]
        for profile in board.profiles
    ]
    header = ["threads", "kernels", "GFLOP/s", "GB/s from cache", "GB/s from memory", "8-bit GOP/s"]
    intro = setting(board.command, board.scores)
    return f"{intro} That machine's ceilings:\n\n{table(header, rows)}"


def draw_chart(scores: list[Score], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    models = list(dict.fromkeys(score.model for score in scores))
    counts = sorted({score.threads for score in scores})
    figure = Figure(figsize=(7.5, 1 + 0.5 * len(models)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for index, threads in enumerate(counts):
        own = [score for score in scores if score.threads == threads]
        places = [models.index(score.model) - 0.4 + (index + 0.5) * height for score in own]
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(places, [score.ratio for score in own], height, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("the fastest peer's time over aclc's (above 1, aclc is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(counts), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "aclc"}):
        figure.savefig(path, metadata={"Date": None})


def sections(board: Board, chart: Path) -> Iterable[str]:
    yield machine(board)
    if targeted := board.timed(targeted=True):
        draw_chart(targeted, chart)
        yield f"![The ratios of the table below]({chart.name})"
        yield speed_table(targeted)
        yield "### Start-up and memory"
        yield footprint_table(targeted)
    if board.rebind_ms:
        yield "### A new input shape"
        rows: list[list[object]] = [[name, f"{ms:.2f}", 1] for name, ms in board.rebind_ms.items()]
        yield table(["model", "ms on top of the run", "target"], rows)
    if others := board.timed(targeted=False):
        yield "### Other networks"
        yield summary(others)
        yield speed_table(others)
    if failed := [score for score in board.scores if score.failure]:
        yield "### Not timed"
        yield "\n".join(f"- {s.model}: `{s.failure.splitlines()[0]}`" for s in failed)


def fill_page(page: Path, parts: Iterable[str], mark: str = "scoreboard") -> None:
    """Replaces what stands between the page's two marks of that name."""
    begin, end = f"<!-- {mark} -->", f"<!-- end of {mark} -->"
    before, _, rest = page.read_text().partition(begin)
    body = "\n\n".join(parts)
    page.write_text(f"{before}{begin}\n\n{body}\n\n{end}{rest.partition(end)[2]}")


def write_page(board: Board, page: Path) -> None:
    fill_page(page, sections(board, page.with_suffix(".svg")))
