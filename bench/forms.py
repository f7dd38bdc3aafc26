"""Times one network as ONNX, GraphDef, SavedModel and TFLite, beside the peers of each form."""

import contextlib
from collections import Counter
from pathlib import Path

import numpy as np

from bench import BenchError
from bench.engines import Compiled, Ours, Peer
from bench.models import Model, find_model
from bench.score import (
    OURS,
    Plan,
    best_times,
    compile_model,
    input_file,
    started_peers,
    worst_error,
)

FORMS = ("pb", "saved_model", "tflite")


def kinds_of_step(compiled: Compiled) -> Counter[str]:
    steps = compiled.aclrun("--profile", "--bench", 1, "--threads", 1)["steps"]
    return Counter(step["kernel"] for step in steps)


def race_forms(plan: Plan, forms: dict[str, tuple[Model, Compiled, Path]], threads: int) -> None:
    """`forms` has the source, its compiled form and its inputs; the first is the one to match."""
    engines: dict[str, Ours | Peer] = {}
    errors = {}
    with contextlib.ExitStack() as stack:
        for name, (model, compiled, inputs) in forms.items():
            folder = compiled.binary.parent
            engines[f"{name} {OURS}"] = Ours(compiled, inputs, folder / "ours.npz", threads)
            if model.path.suffix == ".onnx":
                continue
            with contextlib.suppress(BenchError):  # another form's peer may still be the fastest
                peers = stack.enter_context(started_peers(plan, model, inputs, threads, folder))
                engines |= {f"{name} {peer}": engine for peer, engine in peers.items()}
                errors[name] = worst_error(folder / "ours.npz", folder / f"{next(iter(peers))}.npz")
        times = best_times(plan, engines)
    fastest = min((ms for name, ms in times.items() if not name.endswith(OURS)), default=np.nan)
    base = next(iter(times.values()))
    for name in forms:
        own = times[f"{name} {OURS}"]
        listed = "  ".join(
            f"{key.split()[1]} {ms:.4g}" for key, ms in times.items() if key.split()[0] == name
        )
        error = f"  error {errors[name]:.0e}" if name in errors else ""
        print(
            f"{name}  threads {threads}  {listed} ms  {own / base - 1:+.1%} beside ONNX  "
            f"ratio to the fastest peer {fastest / own:.2f}{error}",
            flush=True,
        )


def compare_forms(plan: Plan, network: str, folder: Path) -> None:
    with contextlib.ExitStack() as stack:
        forms = {}
        for name in (network, *(f"{network}.{form}" for form in FORMS)):
            model = find_model(name, folder)
            compiled = stack.enter_context(compile_model(plan, model.path))
            forms[name] = model, compiled, input_file(model, compiled)
            steps = sorted(kinds_of_step(compiled).items())
            size = compiled.binary.stat().st_size >> 20
            print(f"{name}  {size} MiB  " + ", ".join(f"{n} {kind}" for kind, n in steps))
        for threads in plan.threads:
            race_forms(plan, forms, threads)
