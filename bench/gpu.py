"""Times aclc's OpenCL back end beside PyTorch with cuDNN, on an NVIDIA GPU.

    python -m bench.gpu [--tools DIR] [--no-peer] [--no-tuning] [--jobs N] [CASE]...

Both sides copy their inputs from pageable memory and their outputs back. aclc's outputs are checked
against ONNX Runtime on the CPU. PyTorch runs the same architecture on weights of its own.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench import Arrays
from bench.models import network_file
from bench.networks.vision import inception_v3

ROUNDS = 3
RUNS = 100


@dataclass(frozen=True)
class Case:
    network: str
    batch: int = 1
    precision: str = "fp32"


CASES = {
    "inception_v3": Case("inception_v3"),
    "inception_v3_batch32": Case("inception_v3", batch=32),
    "inception_v3_fp16": Case("inception_v3", precision="fp16"),
    "deepspeech": Case("deepspeech_unrolled"),
    "resnet50": Case("resnet50"),
    "mobilenet_v2": Case("mobilenet_v2"),
    "bert": Case("bert"),
}


def source_file(case: Case, folder: Path) -> Path:
    if case.network != "inception_v3":
        return network_file(case.network, folder)
    path = folder / "inception_v3_any_batch.onnx"
    if not path.exists():
        path.write_bytes(inception_v3(("batch", 3, 299, 299)).SerializeToString())
    return path


def reference(source: Path, batch: int) -> tuple[Arrays, Arrays]:
    session = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    inputs: Arrays = {}
    for port in session.get_inputs():
        shape = [batch if size == "batch" else size for size in port.shape]
        inputs[port.name] = random.uniform(-1, 1, shape).astype(np.float32)
    names = [port.name for port in session.get_outputs()]
    return inputs, dict(zip(names, session.run(names, inputs), strict=True))


def largest_error(path: Path, expected: Arrays) -> float:
    with np.load(path) as actual:
        errors = [np.linalg.norm(actual[k] - v) / np.linalg.norm(v) for k, v in expected.items()]
    return float(np.max(errors))


def start_ms(report: Any) -> float:
    return float(report["load_ms"] + report["first_run_ms"])


def driver_start_ms(tools: Path, folder: Path) -> float:
    """What loading and a first run take for a model of one number, with a warm cache."""
    source, binary = folder / "least.aclir", folder / "least.bin"
    source.write_text("input %x: f32[1]\n%y = relu(%x)\noutput %y")
    subprocess.run([tools / "aclc", source, "-o", binary, "--target", "opencl"], check=True)
    command = [str(tools / "aclrun"), str(binary), "--json"]
    runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(ROUNDS + 1)]
    return min(start_ms(json.loads(run.stdout)) for run in runs)


class Trial:
    """A case, compiled in a folder of its own, and aclrun's reports on it."""

    def __init__(self, case: Case, source: Path, folder: Path, tools: Path) -> None:
        self.case, self.folder, self.tools = case, folder, tools
        folder.mkdir(parents=True, exist_ok=True)
        flags = ["--target", "opencl", "--precision", case.precision]
        if case.network == "inception_v3":
            flags += ["--dim", f"batch={case.batch}"]
        subprocess.run([tools / "aclc", source, "-o", folder / "model.bin", *flags], check=True)
        self.inputs, self.expected = reference(source, case.batch)
        np.savez(folder / "in.npz", **self.inputs)  # type: ignore[arg-type]
        self.reports: dict[str, Any] = {}
        self.peer: tuple[float, float] | None = None

    def run(self, key: str, *flags: str) -> None:
        """Of reports with one key, the fastest stays."""
        command = [str(self.tools / "aclrun"), "model.bin", "-i", "in.npz", "-o", "out.npz", *flags]
        env = os.environ | {"ACLC_CACHE_DIR": str(self.folder / "cache")}
        start = time.monotonic()
        report = json.loads(subprocess.check_output([*command, "--json"], cwd=self.folder, env=env))
        report["seconds"] = time.monotonic() - start
        report["error"] = largest_error(self.folder / "out.npz", self.expected)
        reports = [self.reports.get(key, report), report]
        self.reports[key] = min(reports, key=lambda run: run.get("median_ms", start_ms(run)))

    def measure(self, with_peer: bool) -> None:
        """The sides take turns, and each is given its best round's median."""
        runs = max(RUNS // self.case.batch, 20)
        if with_peer:
            from bench.gpu_peer import pytorch_timer

            time_peer = pytorch_timer(self.case.network, self.case.precision, self.inputs, runs)
        tuned = ["--tune", "tuning"] if "tuning" in self.reports else []
        for _ in range(ROUNDS):
            self.run("untuned", "--bench", str(runs))
            if tuned:
                self.run("tuned", *tuned, "--bench", str(runs))
            if with_peer:
                self.peer = min(time_peer(), self.peer or (np.inf, np.inf))
            self.run("warm")
        self.run("profile", *tuned, "--bench", str(runs), "--profile")

    def summary(self, driver_ms: float) -> str:
        ours = self.reports
        steps = ours["profile"]["steps"]
        moving = [step for step in steps if step["kernel"] in ("upload", "download")]
        on_host = sum(not step["kernel"].startswith("cl ") for step in steps) - len(moving)
        timed = [key for key in ("untuned", "tuned") if key in ours]
        line = f"{self.folder.name} on {ours['warm']['device']['name']}: "
        for key in timed:
            line += f"{key} {ours[key]['median_ms']:.3f} ms "
            line += f"in {ours[key]['device_memory_bytes'] / 1e6:.1f} MB, "
        line += (
            f"model.bin {(self.folder / 'model.bin').stat().st_size / 1e6:.1f} MB; "
            f"error {max(run['error'] for run in ours.values()):.1e}; {on_host} CPU steps; first "
            f"result {start_ms(ours['cold']) - driver_ms:.0f} ms cold and "
            f"{start_ms(ours['warm']) - driver_ms:.0f} warm after the driver's {driver_ms:.0f}"
        )
        if "tuning" in ours:
            line += f"; tuning took {ours['tuning']['seconds']:.0f} s"
        if self.peer:
            line += f"; PyTorch {self.peer[0]:.3f} ms ({self.peer[1]:.3f} without transfers): "
            line += ", ".join(f"{self.peer[0] / ours[k]['median_ms']:.2f}x {k}" for k in timed)
        return line


def measure_all(arguments: argparse.Namespace, folder: Path) -> None:
    models = Path(os.environ.get("ACLC_MODELS", "build/models"))
    models.mkdir(parents=True, exist_ok=True)
    sources = {name: source_file(CASES[name], models) for name in arguments.cases or CASES}

    def prepare(name: str) -> Trial:
        trial = Trial(CASES[name], sources[name], folder / name, arguments.tools.resolve())
        trial.run("cold")
        if not arguments.no_tuning:
            trial.run("tuning", "--tune", "tuning")
        return trial

    with ThreadPoolExecutor(arguments.jobs) as pool:
        trials = list(pool.map(prepare, sources))
    for trial in trials:
        trial.measure(not arguments.no_peer)
        # Only now, since the driver starts sooner once PyTorch has woken the GPU.
        driver_ms = driver_start_ms(arguments.tools, folder)
        print(trial.summary(driver_ms), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps({t.folder.name: t.reports for t in trials}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--tools", type=Path, default=Path("build/tools"))
    parser.add_argument("--no-peer", action="store_true", help="time only aclc")
    parser.add_argument("--no-tuning", action="store_true", help="time only the cost model")
    parser.add_argument("--jobs", type=int, default=1, help="cases that are tuned side by side")
    parser.add_argument("--keep", type=Path, help="leave the models and tuning files here")
    parser.add_argument("--json", type=Path, help="write every report here, profiles included")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        measure_all(arguments, (arguments.keep or Path(folder)).resolve())


if __name__ == "__main__":
    main()
