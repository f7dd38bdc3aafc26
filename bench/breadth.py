"""Times models through aclrun, C and Python beside the peers, and prints a Markdown table.

A time is in milliseconds. The ratio is the fastest peer's over that of our slowest interface.
"""

import argparse
import sys
from pathlib import Path

from bench import ROOT, BenchError
from bench.engines import C_CALLER
from bench.models import find_model
from bench.page import milliseconds, table
from bench.peers import LOADERS, PACKAGE
from bench.score import OURS, Plan, Score, score_model

CALLERS = (C_CALLER, PACKAGE)


def worst_ratio(score: Score) -> float:
    return score.ratio * score.ms[OURS] / max(score.ms[OURS], *score.callers_ms.values())


def cells(score: Score) -> list[object]:
    ours = score.ms[OURS], *(score.callers_ms[name] for name in CALLERS)
    peer = milliseconds(score.ratio * score.ms[OURS])
    return [" / ".join(map(milliseconds, ours)), peer, f"**{worst_ratio(score):.2f}**"]


def row(scores: list[Score]) -> list[object]:
    error = f"{max(score.error for score in scores):.0e}"
    verdict = "" if all(score.right for score in scores) else " (over budget)"
    name = Path(scores[0].model.partition("@")[0]).name
    return [name, *(cell for score in scores for cell in cells(score)), error + verdict]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.breadth", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", help="a model file; @1x3x224x224 or @inputs.npz may follow")
    add("--threads", default="1,2", help="default: 1,2")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--seconds", type=float, default=0.1, help="of a round; default: 0.1")
    add("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    plan = Plan(
        build=arguments.build.resolve(),
        threads=[int(count) for count in arguments.threads.split(",")],
        peers=list(LOADERS),
        rounds=arguments.rounds,
        round_seconds=arguments.seconds,
        aclc_flags=[],
        measures_start=False,
        callers=CALLERS,
    )
    header = ["model"]
    for count in plan.threads:
        header += [f"threads: {count}; aclrun / C / Python", "fastest peer", "ratio"]
    results = []
    for name in arguments.models:
        try:
            results.append(list(score_model(plan, find_model(name, plan.build / "models"))))
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
    print(table([*header, "error"], map(row, results)))
    right = all(score.right for scores in results for score in scores)
    return int(not right or len(results) < len(arguments.models))


if __name__ == "__main__":
    sys.exit(main())
