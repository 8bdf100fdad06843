"""Prints a comparison as text. A query whose answer is wrong or missing counts in no summary."""

from math import isnan
from statistics import geometric_mean, median

from .record import Comparison, Run

LEGEND = """\
Times are wall milliseconds until the whole result is in host memory, the best of the runs after the first.
first: with an empty kernel cache, including planning and compiling."""
BYTES_LEGEND = """\
read MB: the stored size of the table columns that each launch scans. A column that is read for only some rows counts
whole, so the share of memory bandwidth can pass 100%. From files, it is the bytes read from them, and their rate."""


def counts_bytes(run: Run) -> bool:
    return any(timing.file_bytes or timing.input_bytes is not None for timing in run.queries.values())


def legend(comparison: Comparison) -> str:
    lines = [LEGEND]
    if any(map(counts_bytes, comparison.runs)):
        lines.append(BYTES_LEGEND)
    by_engine = [timing.engines for timing in comparison.peer.values() if timing.engines]
    if by_engine:
        totals = (f"{name} {sum(min(times[name]) for times in by_engine):.1f}" for name in by_engine[0])
        lines.append(f"{comparison.peer_name}: the best of all runs on any engine. Totals: {', '.join(totals)}.")
    return "\n".join(lines)


def heading(comparison: Comparison) -> str:
    source = "" if comparison.mode == "resident" else f", mode {comparison.mode}, layout {comparison.layout},"
    what = f"{comparison.workload} at scale {comparison.scale:g}{source}"
    return f"{what} against {comparison.peer_name}; {comparison.machine}"


def table(comparison: Comparison, run: Run) -> str:
    pairs = comparison.pairs(run)
    width = max(len(name) for name in [*run.queries, "query"])

    peer, shown = comparison.peer_name.partition(" ")[0], 6 if counts_bytes(run) else 4

    def row(name: str, *cells: str) -> str:
        return (name.ljust(width) + "".join(cell.rjust(11) for cell in cells[:shown])).rstrip()

    lines = [f"planfuse on {run.label}", row("query", "planfuse", peer, "ratio", "first", "read MB", "bandwidth")]
    for name, timing in run.queries.items():
        if name not in pairs:
            lines.append(f"{name:{width}}  FAILED: {' '.join(str(timing.error).split())[:300]}")
            continue
        ours, theirs = pairs[name]
        read = share = "-"
        if timing.file_bytes:
            read, share = f"{timing.file_bytes / 1e6:.1f}", f"{timing.file_bytes / ours / 1e6:.1f} GB/s"
        elif timing.input_bytes is not None:
            read = f"{timing.input_bytes / 1e6:.1f}"
            share = f"{timing.input_bytes / ours / 1e6 / run.bandwidth:.0%}" if run.bandwidth else "-"
        mark = "*" if comparison.peer[name].reused else ""
        lines.append(row(name, *times(ours, theirs, mark), f"{timing.first_ms:.1f}", read, share))
    if pairs:
        ours, theirs = (sum(column) for column in zip(*pairs.values(), strict=True))
        first = sum(run.queries[name].first_ms for name in pairs)
        lines.append(row("total", *times(ours, theirs, ""), f"{first:.1f}"))
        lines += summary(run, pairs)
    if any(comparison.peer[name].reused for name in pairs):
        lines.append("* DuckDB's time and answer are reused from an earlier run")
    return "\n".join([*lines, f"right answers: {len(pairs)} of {len(run.queries)}"])


def times(ours: float, theirs: float, mark: str) -> list[str]:
    return [f"{ours:.3f}", *(["-", "-"] if isnan(theirs) else [f"{mark}{theirs:.1f}", f"{theirs / ours:.2f}x"])]


def summary(run: Run, pairs: dict[str, tuple[float, float]]) -> list[str]:
    ratios = {name: theirs / ours for name, (ours, theirs) in pairs.items()}
    least = min(ratios, key=lambda name: ratios[name])
    extra = median(run.queries[name].first_ms - ours for name, (ours, _) in pairs.items())
    lines = [f"first run: a median of {extra:.0f} ms more"]
    if not any(map(isnan, ratios.values())):
        lines.insert(
            0, f"ratio: geometric mean {geometric_mean(ratios.values()):.2f}x, least {ratios[least]:.2f}x ({least})"
        )
    timings = [run.queries[name] for name in pairs]
    if on_host := sum(timing.host_decoded_columns or 0 for timing in timings):
        lines.append(f"columns that the host decoded in place of the GPU: {on_host}")
    if resident := max(timing.session_resident_bytes or 0 for timing in timings):
        peak = resident + max(timing.peak_state_bytes or 0 for timing in timings)
        lines.append(
            f"peak memory (all resident columns and the largest query state): {peak / 1e6:.0f} MB,"
            f" {peak / resident:.2f} times the {resident / 1e6:.0f} MB resident"
        )
    return lines


def ablation(comparison: Comparison) -> str:
    """Each total beside the whole engine's, over the queries that both got right."""
    lines = ["ablation"]
    whole = {run.device: comparison.pairs(run) for run in comparison.runs if run.without is None}
    for run in comparison.runs:
        pairs, base = comparison.pairs(run), whole[run.device]
        names = pairs.keys() & base.keys()
        total, base_total = (sum(times[name][0] for name in names) for times in (pairs, base))
        figures = f"{total:12.3f} ms {total / base_total:7.2f}x" if names else ""
        lines.append(f"{run.label:26}{figures}  over {len(names)} of {len(run.queries)} queries")
    return "\n".join(lines)
