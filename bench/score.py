"""Times one model on every runtime in alternating rounds, and checks the outputs."""

import contextlib
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench import Arrays, BenchError
from bench.engines import Compiled, Ours, Peer, server_of
from bench.models import Model, random_inputs
from bench.peers import peers_for
from bench.rounding import NOISE_MULTIPLE, is_quantized, reference_runs

ERROR_BUDGET = 1e-4
OURS = "aclc"


@dataclass
class Plan:
    build: Path
    threads: list[int]
    peers: list[str]
    rounds: int
    round_seconds: float
    aclc_flags: list[str]
    measures_start: bool
    callers: tuple[str, ...] = ()  # our other interfaces, which are timed too
    longest_race: float = math.inf  # in seconds; no further round starts after it


@dataclass
class Score:
    model: str
    threads: int
    ms: dict[str, float] = field(default_factory=dict)  # the median of each runtime's best round
    callers_ms: dict[str, float] = field(default_factory=dict)  # the same for the plan's callers
    error: float = math.nan
    budget: float = ERROR_BUDGET
    start_ms: float = math.nan
    peak_bytes: int = 0
    file_bytes: int = 0
    failure: str = ""

    @property
    def ratio(self) -> float:
        return min(ms for name, ms in self.ms.items() if name != OURS) / self.ms[OURS]

    @property
    def right(self) -> bool:
        return not self.failure and self.error <= self.budget


def worst_error(actual_file: Path, expected_file: Path) -> float:
    """The largest relative L2 error among the outputs; NaN if any is not comparable."""
    errors = []
    with np.load(actual_file) as actual, np.load(expected_file) as expected:
        by_name = {name.removesuffix(":0"): name for name in expected}
        for name in actual:
            got = actual[name].astype(np.float64)
            key = by_name.get(name.removesuffix(":0"))
            if key is None or expected[key].shape != got.shape:
                return math.nan
            wanted = expected[key].astype(np.float64)
            errors.append(np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-30))
    return float(np.max(errors))


def judge_quantized(score: Score, path: Path, inputs: Path, ours: Path) -> None:
    """Sets the error and its budget, as rounding.py explains."""
    files = []
    for index, outputs in enumerate(reference_runs(path, dict(np.load(inputs)))):
        files.append(ours.with_name(f"reference{index}.npz"))
        np.savez(files[-1], allow_pickle=False, **outputs)
    score.error = worst_error(ours, files[0])
    noise = max(worst_error(other, files[0]) for other in files[1:])
    score.budget = max(NOISE_MULTIPLE * noise, ERROR_BUDGET)


@contextlib.contextmanager
def started_peers(
    plan: Plan, model: Model, inputs: Path, threads: int, folder: Path
) -> Iterator[dict[str, Peer]]:
    """A peer that cannot run the model is reported and left out."""
    names = [name for name in peers_for(model.path) if name in plan.peers]
    peers = {
        name: Peer(server_of(name, plan.build), model.path, inputs, folder / f"{name}.npz", threads)
        for name in names
    }
    try:
        ready = {}
        for name, peer in peers.items():
            try:
                peer.await_answer()
                ready[name] = peer
            except BenchError as error:
                print(f"{model.name}: {name} cannot run it: {error}", file=sys.stderr)
        if not ready:
            raise BenchError("no peer can run it")
        yield ready
    finally:
        for peer in peers.values():
            peer.close()


def best_times(plan: Plan, engines: dict[str, Ours | Peer]) -> dict[str, float]:
    """The median of each engine's best round."""
    times: dict[str, float] = {}
    end = time.monotonic() + plan.longest_race
    for _ in range(plan.rounds):
        for name, engine in engines.items():
            ms = engine.time_round(plan.round_seconds)
            times[name] = min(ms, times.get(name, ms))
        if time.monotonic() > end:
            break
    return times


def race(plan: Plan, model: Model, compiled: Compiled, inputs: Path, threads: int) -> Score:
    folder = compiled.binary.parent
    ours = Ours(compiled, inputs, folder / "ours.npz", threads)
    score = Score(model.name, threads)
    with contextlib.ExitStack() as stack:
        peers = stack.enter_context(started_peers(plan, model, inputs, threads, folder))
        score.error = worst_error(folder / "ours.npz", folder / f"{next(iter(peers))}.npz")
        engines: dict[str, Ours | Peer] = {OURS: ours, **peers}
        for name in plan.callers:
            outputs = folder / f"{name}.npz"
            caller = Peer(server_of(name, plan.build), compiled.binary, inputs, outputs, threads)
            stack.callback(caller.close)
            caller.await_answer()
            if worst_error(outputs, folder / "ours.npz") != 0:
                raise BenchError(f"{name} and aclrun give different outputs")
            engines[name] = caller
        score.ms = best_times(plan, engines)
    score.callers_ms = {name: score.ms.pop(name) for name in plan.callers}
    if is_quantized(model.path):
        judge_quantized(score, model.path, inputs, folder / "ours.npz")
    if plan.measures_start:
        score.start_ms = ours.start_ms()
    score.peak_bytes = ours.first["peak_memory_bytes"]
    score.file_bytes = compiled.binary.stat().st_size
    return score


@contextlib.contextmanager
def compile_model(plan: Plan, path: Path) -> Iterator[Compiled]:
    with tempfile.TemporaryDirectory() as folder:
        yield Compiled(plan.build, path, Path(folder), plan.aclc_flags)


def input_file(model: Model, compiled: Compiled) -> Path:
    """An .npz file. A sound file becomes the bytes of the only input."""
    if model.inputs and model.inputs.suffix != ".wav":
        return model.inputs
    ports = compiled.aclrun("--info")["inputs"]
    arrays: Arrays = (
        {ports[0]["name"]: np.fromfile(model.inputs, np.uint8)}
        if model.inputs
        else random_inputs(model, ports)
    )
    path = compiled.binary.with_name("inputs.npz")
    np.savez(path, allow_pickle=False, **arrays)
    return path


def score_model(plan: Plan, model: Model) -> Iterator[Score]:
    with compile_model(plan, model.path) as compiled:
        inputs = input_file(model, compiled)
        for threads in plan.threads:
            yield race(plan, model, compiled, inputs, threads)
