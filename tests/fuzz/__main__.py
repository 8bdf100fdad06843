"""The command line. The exit status is 1 if anything was found."""

import argparse
import sys
import time
from collections import Counter

from .workers import SUBJECTS, outcomes


def seed_range(text):
    start, _, end = text.partition("..")
    return range(int(start), int(end or int(start) + 1))


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description="Run seeded random cases, and shrink those that fail.")
    parser.add_argument("subject", choices=SUBJECTS)
    parser.add_argument("seeds", type=seed_range, help="one, or a range such as 0..1000")
    parser.add_argument("--device", action="append", help="may be repeated (default: cpu)")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after so long")
    options, counts, start = parser.parse_args(), Counter(), time.monotonic()
    options.device = options.device or ["cpu"]
    for seed, outcome, finding in outcomes(options):
        counts[outcome] += 1
        if finding:
            print(f"seed {seed}: {finding}\n", flush=True)
    print(f"{counts.total()} cases in {time.monotonic() - start:.0f} s:")
    print(*(f"{count:8}  {outcome}" for outcome, count in counts.most_common()), sep="\n")
    compared = sum(count for outcome, count in counts.items() if outcome.startswith(("compared", "handled")))
    if len(options.seeds) >= 20 and compared * 2 < counts.total() or not counts:
        sys.exit("too few of the cases showed anything")
    sys.exit(counts["finding"] > 0)


if __name__ == "__main__":
    main()
