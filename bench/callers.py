"""Times the Python package as a server uses it: many threads that share one session."""

import argparse
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aclc
import numpy as np
import onnxruntime

from bench import Arrays

FEWEST_TOKENS = 4
# Long enough for the threads of the last round's runtime to stop spinning.
PAUSE_SECONDS = 0.1


def call_microseconds() -> dict[str, float]:
    """A whole call of a model that does next to nothing."""
    text = b"input %x: f32[4] %y = neg(%x) output %y"
    model, session = aclc.compile(text), aclc.InferenceSession(text)
    feed = {"x": np.zeros(4, np.float32)}
    calls = {
        "Model.run": lambda: model.run(feed),
        "InferenceSession.run": lambda: session.run(["y"], feed),
    }
    return {
        name: min(timeit.repeat(call, number=1000, repeat=20)) * 1e3 for name, call in calls.items()
    }


def sentences(count: int, most_tokens: int, input_names: list[str]) -> list[Arrays]:
    random = np.random.default_rng(0)
    feeds: list[Arrays] = []
    for length in random.integers(FEWEST_TOKENS, most_tokens + 1, count):
        tokens = random.integers(1000, 20000, (1, length))
        known: Arrays = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        feeds.append({name: known.get(name, np.zeros_like(tokens)) for name in input_names})
    return feeds


def open_sessions(path: str) -> dict[str, Any]:
    """With many callers ONNX Runtime may do better on one thread for each, so it gets both."""
    single = onnxruntime.SessionOptions()
    single.intra_op_num_threads = 1
    return {
        "aclc": aclc.InferenceSession(path),
        "onnxruntime": onnxruntime.InferenceSession(path),
        "onnxruntime, one thread a call": onnxruntime.InferenceSession(path, single),
    }


def serve(callers: ThreadPoolExecutor, session: Any, feeds: list[Arrays]) -> tuple[float, Any]:
    """The sentences done in a second, and their first outputs as one vector."""
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    results = list(callers.map(lambda feed: session.run(None, feed)[0], feeds))
    rate = len(feeds) / (time.perf_counter() - start)
    return rate, np.concatenate([result.ravel() for result in results])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.callers", description=__doc__)
    parser.add_argument("model", help="a BERT-style ONNX model, such as all-MiniLM-L6-v2")
    parser.add_argument("--callers", type=int, default=8, help="default: 8")
    parser.add_argument("--sentences", type=int, default=100, help="in a round; default: 100")
    parser.add_argument("--tokens", type=int, default=64, help="at most; default: 64")
    parser.add_argument("--rounds", type=int, default=8, help="default: 8")
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()

    for name, microseconds in call_microseconds().items():
        print(f"{name}  {microseconds:.2f} µs a call")
    sessions = open_sessions(arguments.model)
    names = [port.name for port in sessions["aclc"].get_inputs()]
    feeds = sentences(arguments.sentences, arguments.tokens, names)
    rates, outputs = dict.fromkeys(sessions, 0.0), {}
    with ThreadPoolExecutor(arguments.callers) as callers:
        for _ in range(arguments.rounds):
            for name, session in sessions.items():
                rate, outputs[name] = serve(callers, session, feeds)
                rates[name] = max(rates[name], rate)
    for name, rate in rates.items():
        print(f"{name}  {rate:.0f} sentences a second")
    expected = outputs["onnxruntime"]
    error = np.linalg.norm(outputs["aclc"] - expected) / np.linalg.norm(expected)
    print(f"ratio {rates.pop('aclc') / max(rates.values()):.2f}  error {error:.0e}")


if __name__ == "__main__":
    main()
