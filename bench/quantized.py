"""Times 8-bit models beside the peers and the machine's 8-bit ceiling, and checks their outputs."""

import argparse
import math
import os
import re
import shlex
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import ROOT, Arrays, BenchError
from bench.engines import Compiled
from bench.models import Model, find_model, network_file
from bench.page import MEBIBYTE, fill_page, milliseconds, setting, table
from bench.peers import TITLES
from bench.score import OURS, Plan, Score, compile_model, input_file, race
from bench.trained import APPLICATIONS, from_hub

CALIBRATION_SAMPLES = 4
MOST_ROUNDS, ROUND_SECONDS = 12, 0.05
CORPUS = (
    "mobilenet_uint8",
    "resnet8_int8",
    "wake_word_stateful",
    "mnist_lstm_int8",
    "dtln_hybrid",
    "ocr_hybrid",
)
CORPUS_TARGET = 1.5
PEERS = ("onnxruntime", "openvino", "litert")
MINILM_SIZE = "1x128 tokens"


@dataclass
class Entry:
    make: Callable[[Path], Model]  # given the folder of models
    target: float | None = None
    flags: tuple[str, ...] = ()
    peers: tuple[str, ...] = PEERS


@dataclass
class Result:
    entry: Entry
    score: Score
    ceiling: float  # operations in a nanosecond
    operations: float


def quantized_onnx(network: str, folder: Path) -> Model:
    """As ONNX Runtime's quantiser advises: batch norms folded, then QDQ with per-channel scales."""
    path = folder / f"{network}_int8.onnx"
    if not path.exists():
        import onnx
        from onnxruntime import quantization

        source = network_file(network, folder)
        (port,) = onnx.load(source).graph.input
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        values = np.random.default_rng(0).uniform(-1, 1, (CALIBRATION_SAMPLES, *shape))
        samples = iter(values.astype(np.float32))

        class Reader:
            def get_next(self) -> Arrays | None:
                return next(({port.name: sample} for sample in samples), None)

        unfinished = path.with_suffix(".partial.onnx")
        quantization.quant_pre_process(source, unfinished, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            unfinished, unfinished, Reader(), per_channel=True, activation_type=unsigned
        )
        unfinished.rename(path)
    return Model(path.name, path)


def minilm(folder: Path) -> Model:
    path = from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", folder)
    inputs = folder / "minilm_quantized.npz"
    np.savez(inputs, allow_pickle=False, **APPLICATIONS["minilm"].sizes[MINILM_SIZE]())
    return Model(f"MiniLM, dynamically quantised, {MINILM_SIZE}", path, inputs=inputs)


def from_corpus(home: Path, _folder: Path) -> Model:
    return Model(home.name, home / "model.tflite", inputs=home / "in.npz")


def entries(corpus: Path) -> dict[str, Entry]:
    found = {}
    for network, target in (("resnet50", 1.25), ("inception_v3", 1.25), ("mobilenet_v2", 1.4)):
        found[f"{network}.onnx"] = Entry(partial(quantized_onnx, network), target)
        found[f"{network}.tflite"] = Entry(partial(find_model, f"{network}.int8.tflite"), target)
    found["minilm"] = Entry(minilm, 1.4)
    found["inception_v3.hybrid"] = Entry(
        partial(find_model, "inception_v3.hybrid.tflite"), 1.25, ("--precision", "int8")
    )
    found["deepspeech.hybrid"] = Entry(
        partial(find_model, "deepspeech_unrolled.hybrid.tflite"), 2.5
    )
    for home in (corpus / name for name in CORPUS if (corpus / name).exists()):
        found[f"corpus.{home.name}"] = Entry(partial(from_corpus, home), peers=("litert",))
    return found


def byte_operations(detail: str) -> float:
    """Of a product done directly, from the input, weights and result that a profile lists."""
    shapes = [[int(n) for n in dims.split(",")] for dims in re.findall(r"\[([\d,]+)\]", detail)]
    return 2.0 * math.prod(shapes[1][1:]) * math.prod(shapes[-1])


def ceiling_and_operations(compiled: Compiled, inputs: Path, threads: int) -> tuple[float, float]:
    profile = compiled.aclrun("-i", inputs, "--threads", threads, "--profile", "--bench", 1)
    products = [s for s in profile["steps"] if s["op"] in ("integer_conv", "integer_matmul")]
    fused = [s for s in profile["steps"] if s["kernel"] == "integer_bottleneck"]
    operations = sum(byte_operations(s["detail"]) for s in products) + sum(
        s["flops"] for s in fused
    )
    return profile["ceilings"]["int8_gops"], operations


def measure(plan: Plan, entry: Entry, folder: Path) -> Iterator[Result]:
    model = entry.make(folder)
    model.name = " ".join([model.name, *entry.flags])
    plan = replace(plan, aclc_flags=list(entry.flags), peers=list(entry.peers))
    with compile_model(plan, model.path) as compiled:
        inputs = input_file(model, compiled)
        for threads in plan.threads:
            score = race(plan, model, compiled, inputs, threads)
            yield Result(entry, score, *ceiling_and_operations(compiled, inputs, threads))


HEADER = ["model", "threads", "aclc, ms", *(f"{TITLES[peer]}, ms" for peer in PEERS)]
HEADER += ["ratio", "target", "of the ceiling", "memory, MiB", "error", "budget"]


def row_of(result: Result) -> list[object]:
    score = result.score
    share = result.operations / (score.ms[OURS] * 1e6) / result.ceiling
    return [
        score.model,
        score.threads,
        *(milliseconds(score.ms.get(name)) for name in (OURS, *PEERS)),
        f"**{score.ratio:.2f}**",
        result.entry.target or "",
        f"{share:.0%}" if share else "",
        f"{score.peak_bytes / MEBIBYTE:.0f}",
        f"{score.error:.1e}" + ("" if score.right else " (over budget)"),
        f"{score.budget:.1e}",
    ]


def summary(results: list[Result]) -> str:
    lines = []
    for threads in sorted({result.score.threads for result in results}):
        own = [result for result in results if result.score.threads == threads]
        line = f"- Threads: {threads}. The ceiling is {max(r.ceiling for r in own):.0f} GOP/s."
        if ratios := [result.score.ratio for result in own if not result.entry.target]:
            line += (
                f" The small public models have a geometric mean of "
                f"{statistics.geometric_mean(ratios):.2f}; the target is {CORPUS_TARGET}."
            )
        lines.append(line)
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=[""], help="starts of names, such as resnet50 or corpus")
    add("--threads", default="2", help="default: 2")
    add("--seconds", type=float, default=2, help="after which a row starts no further round")
    add("--write", action="store_true", help="write the results into docs/benchmarks.md")
    add("--corpus", type=Path, default=ROOT.parent / "shared/corpus", help="small public models")
    add("--build", type=Path, default=os.environ.get("ACLC_BUILD", ROOT / "build"))
    add("--folder", type=Path, default=os.environ.get("ACLC_MODELS"), help="default: BUILD/models")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    threads = [int(count) for count in arguments.threads.split(",")]
    plan = Plan(arguments.build.resolve(), threads, [], MOST_ROUNDS, ROUND_SECONDS, [], False)
    plan.longest_race = arguments.seconds
    folder = arguments.folder or plan.build / "models"
    folder.mkdir(parents=True, exist_ok=True)
    known = entries(arguments.corpus)
    chosen = [entry for name, entry in known.items() if name.startswith(tuple(arguments.names))]
    if not chosen:
        raise BenchError(f"no name starts so; there are {', '.join(known)}")
    results: list[Result] = []
    print(table(HEADER, []))
    for result in (result for entry in chosen for result in measure(plan, entry, folder)):
        print(table(HEADER, [row_of(result)]).splitlines()[-1], flush=True)
        results.append(result)
    print("", summary(results), sep="\n")
    if arguments.write:
        command = shlex.join(["python", "-m", "bench.quantized", *sys.argv[1:]])
        intro = setting(command, [result.score for result in results])
        parts = [intro, table(HEADER, map(row_of, results)), summary(results)]
        fill_page(ROOT / "docs/benchmarks.md", parts, "quantized")
    return 0 if all(result.score.right for result in results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
