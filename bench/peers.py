"""The other runtimes. Each is set up as its own documentation advises for low latency in f32.

As a program, this serves one of them: see `Peer` in engines.py.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import Arrays

# Given a model, its inputs and a thread count, a loader gives a run and a getter of its outputs.
Loaded = tuple[Callable[[], object], Callable[[], Arrays]]
FEWEST_RUNS = 3


def load_onnxruntime(path: str, inputs: Arrays, threads: int) -> Loaded:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return (
        lambda: session.run(names, inputs),
        lambda: dict(zip(names, session.run(names, inputs), strict=True)),
    )


def load_openvino(path: str, inputs: Arrays, threads: int) -> Loaded:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it would phone home
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    names = {
        name + suffix: name for name in inputs for suffix in (":0", "")
    }  # x is TensorFlow's x:0
    given = {port: inputs[names[n]] for port in model.inputs for n in port.names if n in names}
    model.reshape({port: openvino.PartialShape(array.shape) for port, array in given.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for port, array in given.items():
        request.set_tensor(port.any_name, openvino.Tensor(array))

    def outputs() -> Arrays:
        return {name: array for port, array in request.infer().items() for name in port.names}

    return lambda: request.infer(share_outputs=True), outputs


def load_litert(path: str, inputs: Arrays, threads: int) -> Loaded:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=path, num_threads=threads)  # XNNPACK is its default
    given = {port["index"]: inputs[port["name"]] for port in interpreter.get_input_details()}
    for index, array in given.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def run() -> None:
        for index, array in given.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()

    def outputs() -> Arrays:
        run()
        ports = interpreter.get_output_details()
        return {port["name"]: interpreter.get_tensor(port["index"]) for port in ports}

    return run, outputs


def load_tensorflow(path: str, inputs: Arrays, threads: int) -> Loaded:
    """A frozen GraphDef. Its outputs are the nodes that nothing consumes."""
    import tensorflow as tf

    v1 = tf.compat.v1
    nodes = v1.GraphDef.FromString(Path(path).read_bytes())
    with v1.Graph().as_default() as graph:
        v1.import_graph_def(nodes, name="")
    config = v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
    session = v1.Session(graph=graph, config=config)
    used = {name.lstrip("^").partition(":")[0] for node in nodes.node for name in node.input}
    ends = [graph.get_operation_by_name(node.name) for node in nodes.node if node.name not in used]
    names = [end.name + ":0" for end in ends if end.inputs and end.outputs]
    ports = [graph.get_tensor_by_name(name if ":" in name else name + ":0") for name in inputs]
    values = [
        array.tobytes() if port.dtype == tf.string else array
        for port, array in zip(ports, inputs.values(), strict=True)
    ]
    call = session.make_callable(names, ports)
    return lambda: call(*values), lambda: dict(zip(names, call(*values), strict=True))


def load_package(path: str, inputs: Arrays, threads: int) -> Loaded:
    """aclc itself, from Python. It takes a model.bin."""
    import aclc

    model = aclc.load(path, threads=threads)
    return lambda: model.run(inputs), lambda: model.run(inputs)


PACKAGE = "aclc-python"
LOADERS = {
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "litert": load_litert,
    "tensorflow": load_tensorflow,
}
TITLES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
    "tensorflow": "TensorFlow",
}
PACKAGES = {
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "litert": "ai-edge-litert",
    "tensorflow": "tensorflow-cpu",
}


def peers_for(path: Path) -> list[str]:
    """The peers that read this kind of model. The first is the reference for outputs."""
    own = {".onnx": ["onnxruntime"], ".tflite": ["litert"], ".pb": ["tensorflow"]}
    return [*own.get(path.suffix, []), "openvino"]


def median_ms(run: Callable[[], object], seconds: float) -> float:
    run()
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < FEWEST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def serve(peer: str, path: str, inputs: str, outputs: str, threads: str) -> None:
    load = load_package if peer == PACKAGE else LOADERS[peer]
    run, get_outputs = load(path, dict(np.load(inputs)), int(threads))
    np.savez(outputs, allow_pickle=False, **get_outputs())
    print(json.dumps(0), flush=True)
    for seconds in sys.stdin:
        print(json.dumps(median_ms(run, float(seconds))), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
