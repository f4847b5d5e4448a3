"""Runs the benchmarks, and prints a Markdown table for each topic."""

import argparse
import importlib
import shutil
from pathlib import Path

from benchmarks.harness import Bench

TOPICS = [
    "convert",
    "sources",
    "laptop",
    "fetch",
    "index",
    "mirror",
    "releases",
    "snowball",
    "indirect",
    "titles",
    "review",
    "preprocess",
    "orchestration",
    "web",
    "scale",
]
SHARES = {"tiny": 0.01, "small": 0.1, "medium": 0.5, "large": 1.0}
HEADER = "| Job | Through | Input | Seconds | Peak MB | Baseline seconds | Baseline MB | Speed-up | Goal |"


def line(row):
    def cells(timing):
        seconds = f"{timing.seconds:.3f}" if timing.seconds < 1 else f"{timing.seconds:.1f}"
        return [seconds, f"{timing.peak_mb:,.0f}" if timing.peak_mb else ""]

    beside = ["", "", ""]
    if row.baseline:
        beside = [*cells(row.baseline), f"{row.baseline.seconds / row.ours.seconds:.1f}x"]
    return "| " + " | ".join([row.job, row.interface, row.input, *cells(row.ours), *beside, row.goal]) + " |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)}")
    parser.add_argument("--size", action="append", choices=SHARES, help="default: small and large")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "work", help="for the inputs")
    arguments = parser.parse_args()
    for topic in arguments.topics or TOPICS:
        print(f"\n### {topic}\n\n{HEADER}\n|---|---|---|--:|--:|--:|--:|--:|---|", flush=True)
        for size in arguments.size or ["small", "large"]:
            bench = Bench(arguments.folder.absolute(), arguments.seed, SHARES[size])
            for row in importlib.import_module(f"benchmarks.{topic}").run(bench):
                print(line(row), flush=True)
            shutil.rmtree(bench.folder / "scratch", ignore_errors=True)


main()
