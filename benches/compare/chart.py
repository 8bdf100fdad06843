"""Draws a comparison as SVG: a row for each query, and a dot for each engine on a logarithmic axis.

The background is clear, and every colour is a middle tone, so one file suits light pages and dark ones.
"""

import math
from html import escape

from .record import Comparison

INK, PEER, COLOURS = "#7a828c", "#c9820a", ("#2f81f7", "#2ea043", "#bf5af2")
WIDTH, TOP, ROW, RIGHT, CHARACTER = 820, 104, 20, 80, 7


def text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, opacity: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{INK}" stroke-opacity="{opacity}"/>'


def dot(x: float, y: float, colour: str) -> str:
    """The peer's is a square, so that colour is not the only sign."""
    if colour == PEER:
        return f'<rect x="{x - 4:.1f}" y="{y - 4:.1f}" width="8" height="8" fill="{colour}"/>'
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{colour}"/>'


def duration(ms: float) -> str:
    return f"{ms / 1000:.3g} s" if ms >= 999.5 else f"{ms:.3g} ms"


def draw(comparison: Comparison) -> str:
    """Shows the runs of the whole engine. The ratios are those of the first."""
    runs = [run for run in comparison.runs if run.without is None][: len(COLOURS)]
    peer = {name: min(timing.ms) for name, timing in comparison.peer.items() if timing.ms}
    ours = [{name: pair[0] for name, pair in comparison.pairs(run).items()} for run in runs]
    series = [(f"planfuse on {run.label}", COLOURS[index], ours[index]) for index, run in enumerate(runs)]
    reused = any(timing.reused for timing in comparison.peer.values())
    series.append((comparison.peer_name + (" (earlier run)" if reused else ""), PEER, peer))
    every = [ms for times in [*ours, peer] for ms in times.values()]
    if not runs or not peer:
        raise ValueError(f"a chart needs the times of planfuse and of {comparison.peer_name}")

    names = list(comparison.peer)
    low, high = math.floor(math.log10(min(every))), math.floor(math.log10(max(every))) + 1
    left, bottom = 32 + CHARACTER * max(map(len, names)), TOP + ROW * len(names)

    def place(ms: float) -> float:
        return left + (math.log10(ms) - low) / (high - low) * (WIDTH - RIGHT - left)

    workload = {"tpch": "TPC-H", "tpcds": "TPC-DS"}.get(comparison.workload, "Mixed workload")
    source = "tables in memory" if comparison.mode == "resident" else "from Parquet files"
    title = f"{workload} at scale {comparison.scale:g}: time per query, {source}"
    parts = [text(12, 24, title, 'font-size="16" font-weight="bold"'), text(12, 44, comparison.machine)]
    x = 17
    for label, colour, times in series:
        part = "" if len(times) == len(names) else f" for {len(times)} of {len(names)}"
        words = f"{label}: {duration(sum(times.values()))}{part}"
        parts += [dot(x, 68, colour), text(x + 11, 72, words, 'font-weight="bold"', colour)]
        x += 36 + CHARACTER * len(words)
    for power in range(low, high + 1):
        tick = place(10.0**power)
        parts.append(line(tick, TOP - 4, tick, bottom + 4, 0.3))
        parts.append(text(tick, bottom + 20, duration(10.0**power), 'text-anchor="middle"'))
    parts.append(text(WIDTH - 12, TOP - 8, "speed-up", 'text-anchor="end"'))
    for index, name in enumerate(names):
        y = TOP + ROW * (index + 0.5)
        dots = [(place(times[name]), colour) for _, colour, times in series if name in times]
        parts.append(text(left - 14, y + 4, name, 'text-anchor="end"'))
        if dots:
            parts.append(line(min(dots)[0], y, max(dots)[0], y, 0.6))
        parts += [dot(at, y, colour) for at, colour in reversed(dots)]
        ratio = f"{peer[name] / ours[0][name]:.1f}\N{MULTIPLICATION SIGN}" if name in ours[0] else "failed"
        parts.append(text(WIDTH - 12, y + 4, ratio, 'text-anchor="end" font-weight="bold"', COLOURS[0]))
    height = bottom + 34
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        f' role="img" font-family="Helvetica, Arial, sans-serif" font-size="12"><title>{escape(title)}</title>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
