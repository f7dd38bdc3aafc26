"""Times trained ONNX models beside the peers at several sizes, and checks their outputs."""

import argparse
import hashlib
import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench import ROOT, Arrays, BenchError
from bench.conditioning import distance, run_unoptimised, spectral_distance, stage_errors
from bench.engines import Compiled
from bench.models import Model
from bench.page import fill_page, milliseconds, setting, table
from bench.peers import LOADERS, TITLES
from bench.score import ERROR_BUDGET, OURS, Plan, Score, compile_model, race
from bench.trained import APPLICATIONS, STREAMING, Application, streaming

# From this error on, a run in f64 shows whose it is.
NOTABLE_ERROR = ERROR_BUDGET / 5
MOST_ROUNDS, ROUND_SECONDS = 20, 0.05
REFERENCE = "onnxruntime"


@dataclass
class Result:
    """Of one application at one size."""

    application: Application
    size: str
    scores: list[Score]
    interpreted: float  # the largest share of the time that one interpreted step takes
    from_exact: list[float] = field(default_factory=list)  # ours, and ONNX Runtime's
    stages: list[float] = field(default_factory=list)
    unsteady: list[str] = field(default_factory=list)  # cells for the table of stages

    @property
    def right(self) -> bool:
        errors = self.stages or self.from_exact[:1] or [np.nan]
        return all(score.right for score in self.scores) or bool(np.max(errors) <= ERROR_BUDGET)


def interpreted_share(compiled: Compiled, inputs: Path, threads: int) -> float:
    steps = compiled.aclrun("-i", inputs, "--threads", threads, "--profile", "--bench", 1)["steps"]
    times = [(step["min_ms"] * step["calls"], step["kernel"]) for step in steps]
    slowest = max((ms for ms, kernel in times if kernel == "interp"), default=0)
    return float(slowest / sum(ms for ms, _ in times))


def exact_outputs(path: Path, inputs: Arrays, folder: Path) -> Arrays:
    """They are slow to compute, and so are kept beside the models."""
    key = hashlib.sha256(bytes(path.resolve()) + b"".join(x.tobytes() for x in inputs.values()))
    kept = folder / f"exact_{key.hexdigest()[:16]}.npz"
    if not kept.exists():
        from bench.exact import run_exactly

        np.savez(kept, allow_pickle=False, **run_exactly(path, inputs))
    return dict(np.load(kept))


def explain_error(
    result: Result, compiled: Compiled, path: Path, inputs: Arrays, exact: Arrays
) -> None:
    ours, theirs = (
        dict(np.load(compiled.binary.with_name(f"{n}.npz"))) for n in ("ours", REFERENCE)
    )
    result.from_exact = [
        float(np.max([distance(outputs[name], exact[name]) for name in exact]))
        for outputs in (ours, theirs)
    ]
    if stages := result.application.stages:
        inner = [name for stage in stages for name in (*stage.given, *stage.compared)]
        unoptimised = run_unoptimised(path, inputs, inner)
        result.stages = list(stage_errors(compiled.build, path, stages, inputs | unoptimised))
        (name,) = theirs
        result.unsteady = [
            f"{distance(sound, theirs[name]):.2f}, {spectral_distance(sound, theirs[name]):.1f} dB"
            for sound in (ours[name], unoptimised[name])
        ]


def measure(plan: Plan, application: Application, folder: Path) -> Iterator[Result]:
    model = Model(application.title, application.make(folder))
    with compile_model(plan, model.path) as compiled:
        file = compiled.binary.with_name("inputs.npz")
        for size, make_inputs in application.sizes.items():
            inputs = make_inputs()
            np.savez(file, allow_pickle=False, **inputs)
            counts = plan.threads[:1] if application.streams else plan.threads
            scores = [race(plan, model, compiled, file, threads) for threads in counts]
            result = Result(
                application, size, scores, interpreted_share(compiled, file, counts[-1])
            )
            if not scores[-1].error <= NOTABLE_ERROR and REFERENCE in scores[-1].ms:
                exact = exact_outputs(model.path, inputs, folder)
                explain_error(result, compiled, model.path, inputs, exact)
            yield result


PEERS = (REFERENCE, "openvino")
HEADER = ["model", "input", "threads", "aclc, ms", *(f"{TITLES[peer]}, ms" for peer in PEERS)]
HEADER += ["ratio", "target", "interpreted", "error", "from f64: aclc, ONNX Runtime"]


def rows_of(result: Result) -> list[list[object]]:
    return [
        [
            score.model,
            result.size,
            score.threads,
            *(milliseconds(score.ms.get(name)) for name in (OURS, *PEERS)),
            f"**{score.ratio:.2f}**",
            result.application.target,
            f"{result.interpreted:.1%}",
            f"{score.error:.0e}" + ("" if result.right else " (over budget)"),
            ", ".join(f"{error:.0e}" for error in result.from_exact),
        ]
        for score in result.scores
    ]


def stage_table(results: list[Result]) -> Iterator[str]:
    if staged := [result for result in results if result.stages]:
        header = ["model", "input", *(stage.title for stage in staged[0].application.stages)]
        header += ["whole: aclc", "whole: ONNX Runtime unoptimised"]
        rows: list[list[object]] = [
            [r.application.title, r.size, *(f"{error:.0e}" for error in r.stages), *r.unsteady]
            for r in staged
        ]
        yield table(header, rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.applications", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=[*APPLICATIONS, *STREAMING], help="default: %(default)s")
    add("--threads", default="1,2", help="default: 1,2; streaming models take the first")
    add("--peers", default=",".join(LOADERS), help="default: %(default)s")
    add("--seconds", type=float, default=1.2, help="after which a row starts no further round")
    add("--write", action="store_true", help="write the results into docs/applications.md")
    add("--streaming", type=Path, default=ROOT.parent / "shared/corpus", help="their folder")
    add("--build", type=Path, default=os.environ.get("ACLC_BUILD", ROOT / "build"))
    add("--folder", type=Path, default=os.environ.get("ACLC_MODELS"), help="default: BUILD/models")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*APPLICATIONS, *STREAMING}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    threads = [int(count) for count in arguments.threads.split(",")]
    peers = arguments.peers.split(",")
    plan = Plan(
        arguments.build.resolve(),
        threads,
        peers,
        MOST_ROUNDS,
        ROUND_SECONDS,
        aclc_flags=[],
        measures_start=False,
        longest_race=arguments.seconds,
    )
    folder = arguments.folder or plan.build / "models"
    folder.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    print(table(HEADER, []))
    for name in arguments.names:
        if name in STREAMING and not (arguments.streaming / name).exists():
            print(f"{name}: skipped, since {arguments.streaming} lacks it", file=sys.stderr)
            continue
        application = APPLICATIONS.get(name) or streaming(arguments.streaming / name)
        for result in measure(plan, application, folder):
            print(*table(HEADER, rows_of(result)).splitlines()[2:], sep="\n", flush=True)
            results.append(result)
    print("", *stage_table(results), sep="\n")
    if arguments.write:
        command = shlex.join(["python", "-m", "bench.applications", *sys.argv[1:]])
        intro = setting(command, [score for result in results for score in result.scores])
        speeds = table(HEADER, [row for result in results for row in rows_of(result)])
        fill_page(ROOT / "docs/applications.md", [intro, speeds, *stage_table(results)])
    return 0 if all(result.right for result in results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
