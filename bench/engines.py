"""Each runtime runs in a process of its own, which is frozen or gone while another is timed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench import ROOT, BenchError
from bench.peers import FEWEST_RUNS

START_TRIALS = 7
C_CALLER = "aclc-c"


def execute(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchError(result.stderr.strip() or f"{command[0]} ended with {result.returncode}")
    return result.stdout


class Compiled:
    """A model that aclc compiled with default flags."""

    def __init__(self, build: Path, model: Path, folder: Path, flags: list[str]) -> None:
        self.build, self.binary = build, folder / "model.bin"
        execute(build / "tools/aclc", model, "-o", self.binary, *flags)

    def aclrun(self, *flags: object) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(
            execute(self.build / "tools/aclrun", self.binary, "--json", *flags)
        )
        return report

    def rebind_ms(self) -> float:
        return float(execute(self.build / "bench/rebind", self.binary))


class Ours:
    def __init__(self, compiled: Compiled, inputs: Path, outputs: Path, threads: int) -> None:
        self.compiled = compiled
        self.flags = ("-i", inputs, "--threads", threads)
        self.first = compiled.aclrun(*self.flags, "-o", outputs)
        self.run_ms = float(self.first["first_run_ms"])

    def time_round(self, seconds: float) -> float:
        runs = max(FEWEST_RUNS, round(seconds * 1e3 / self.run_ms))
        self.run_ms = float(self.compiled.aclrun(*self.flags, "--bench", runs)["median_ms"])
        return self.run_ms

    def start_ms(self) -> float:
        """From starting the process until its result arrives."""
        compiled = self.compiled
        command = list(map(str, [compiled.build / "tools/aclrun", compiled.binary, *self.flags]))
        times = []
        for _ in range(START_TRIALS):
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout
                process.stdout.readline()
                times.append(time.perf_counter() - start)
        return min(times) * 1e3


def server_of(name: str, build: Path) -> list[str]:
    """The program that serves a peer, or one of our own other interfaces."""
    if name == C_CALLER:
        return [str(build / "bench/caller")]
    return [sys.executable, "-m", "bench.peers", name]


class Peer:
    """It is stopped between its rounds, since idle peers keep their threads spinning."""

    def __init__(
        self, program: list[str], model: Path, inputs: Path, outputs: Path, threads: int
    ) -> None:
        self.log = outputs.with_suffix(".log")
        arguments = map(str, [model.resolve(), inputs.resolve(), outputs, threads])
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*program, *arguments],
                cwd=ROOT,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def await_answer(self) -> float:
        assert self.process.stdout
        answer = self.process.stdout.readline()
        if not answer:
            raise BenchError(self.log.read_text().strip().rpartition("\n")[2] or "it crashed")
        self.process.send_signal(signal.SIGSTOP)
        return float(answer)

    def time_round(self, seconds: float) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        return self.await_answer()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
