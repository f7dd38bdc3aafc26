"""Times aclc beside its peers, and checks its outputs against theirs."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from bench import ROOT, BenchError
from bench.forms import compare_forms
from bench.models import TARGETS, find_model
from bench.page import Board, write_page
from bench.peers import LOADERS, PACKAGE
from bench.score import OURS, Plan, Score, compile_model, score_model

OPEN_NETWORKS = ("resnet50_open", "mobilenet_v2_open", "lstm_2x256_open", "bert_open")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        help=f"a model file, torchvision:NAME, timm:NAME or one of {', '.join(TARGETS)} (the "
        "default is all of those); @1x3x224x224 or @inputs.npz may follow",
    )
    add("--quick", action="store_true", help="three very short rounds, for tuning")
    add("--threads", default="1,2", help="default: 1,2")
    add("--peers", default=",".join(LOADERS), help="default: %(default)s")
    add("--rounds", type=int, default=8, help="default: 8")
    add(
        "--draw", type=int, default=0, metavar="N", help="add N random torchvision or timm networks"
    )
    add("--seed", type=int, default=0, help="of the draw")
    add("--aclc-flags", default="", metavar="FLAGS", help="as in --aclc-flags='--math strict'")
    add("--python", action="store_true", help="also time aclc through its Python package")
    add("--forms", action="store_true", help="compare each network's ONNX and TensorFlow forms")
    add("--make", action="store_true", help="only make the model files")
    add("--write", action="store_true", help="write the results into docs/benchmarks.md")
    add("--build", type=Path, default=os.environ.get("ACLC_BUILD", ROOT / "build"))
    add("--folder", type=Path, default=os.environ.get("ACLC_MODELS"), help="default: BUILD/models")
    return parser.parse_args()


def make_plan(arguments: argparse.Namespace) -> Plan:
    return Plan(
        build=arguments.build.resolve(),
        threads=[int(count) for count in arguments.threads.split(",")],
        peers=arguments.peers.split(","),
        rounds=3 if arguments.quick else arguments.rounds,
        round_seconds=0.05 if arguments.quick else 0.25,
        aclc_flags=shlex.split(arguments.aclc_flags),
        measures_start=not arguments.quick,
        callers=(PACKAGE,) if arguments.python else (),
    )


def describe(score: Score) -> str:
    times = "  ".join(f"{name} {ms:.4g}" for name, ms in score.ms.items())
    start = f"  start {score.start_ms:.4g} ms" if score.start_ms > 0 else ""
    python = ""
    if python_ms := score.callers_ms.get(PACKAGE):
        change = python_ms / score.ms[OURS] - 1
        python = f"  from Python {python_ms:.4g} ms ({change:+.1%})"
    return (
        f"{score.model}  threads {score.threads}  {times} ms  ratio {score.ratio:.2f}  "
        f"error {score.error:.0e}{'' if score.right else ' OVER BUDGET'}{start}  "
        f"memory {score.peak_bytes >> 20} MiB (file {score.file_bytes >> 20}){python}"
    )


def add_scores(board: Board, plan: Plan, name: str, folder: Path) -> None:
    try:
        for score in score_model(plan, find_model(name, folder)):
            print(describe(score), flush=True)
            board.scores.append(score)
    except BenchError as error:
        print(f"{name}: {error}", file=sys.stderr)
        board.scores.append(Score(name, 0, failure=str(error).replace(f"{folder}/", "")))


def add_machine_figures(board: Board, plan: Plan, folder: Path) -> None:
    for name in OPEN_NETWORKS:
        with compile_model(plan, find_model(name, folder).path) as compiled:
            board.rebind_ms[name] = compiled.rebind_ms()
            print(f"{name}  a new shape costs {board.rebind_ms[name]:.2f} ms")
            if not board.profiles:
                board.profiles = [
                    compiled.aclrun("--profile", "--threads", n) for n in plan.threads
                ]
    for profile in board.profiles:
        ceilings = "  ".join(f"{name} {value:.0f}" for name, value in profile["ceilings"].items())
        print(f"ceilings  threads {profile['threads']}  {ceilings}")


def main() -> int:
    arguments = parse_arguments()
    plan = make_plan(arguments)
    folder = arguments.folder or plan.build / "models"
    folder.mkdir(parents=True, exist_ok=True)
    names = arguments.models or list(TARGETS)
    if arguments.draw:
        from bench.zoo import draw

        names += draw(arguments.draw, arguments.seed)
    if arguments.make:
        print(*(find_model(name, folder).path for name in names), sep="\n")
        return 0
    if arguments.forms:
        for name in names:
            compare_forms(plan, name, folder)
        return 0
    board = Board(shlex.join(["python", "-m", "bench", *sys.argv[1:]]))
    for name in names:
        add_scores(board, plan, name, folder)
    if arguments.write or not (arguments.models or arguments.quick):
        add_machine_figures(board, plan, folder)
    if arguments.write:
        write_page(board, ROOT / "docs/benchmarks.md")
    return 0 if all(score.right for score in board.scores) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
