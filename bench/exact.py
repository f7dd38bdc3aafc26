"""Runs an f32 ONNX model in f64, on ONNX's reference evaluator, to tell rounding from mistakes."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from bench import Arrays


# The evaluator's own convolutions loop in Python.
def window(x: Any, options: dict[str, Any]) -> tuple[int, list[int], dict[str, Any]]:
    axes = x.ndim - 2
    if options["auto_pad"] != "NOTSET" or options.get("output_shape"):
        raise NotImplementedError("a convolution's padding must be explicit")
    shared = {
        "stride": options["strides"] or 1,
        "dilation": options["dilations"] or 1,
        "groups": options["group"],
    }
    return axes, options["pads"] or [0] * 2 * axes, shared


def tensors(*arrays: Any) -> list[Any]:
    return [None if array is None else torch.tensor(array) for array in arrays]


class Conv(OpRun):
    def _run(self, x: Any, weights: Any, bias: Any = None, **options: Any) -> tuple[Any]:
        axes, pads, shared = window(x, options)
        padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)])
        convolve = getattr(torch.nn.functional, f"conv{axes}d")
        return (convolve(*tensors(padded, weights, bias), **shared).numpy(),)


class ConvTranspose(OpRun):
    def _run(self, x: Any, weights: Any, bias: Any = None, **options: Any) -> tuple[Any]:
        axes, pads, shared = window(x, options)
        convolve = getattr(torch.nn.functional, f"conv_transpose{axes}d")
        shared["output_padding"] = options["output_padding"] or 0
        whole = convolve(*tensors(x, weights, bias), **shared).numpy()
        return (whole[(..., *(slice(pads[i], -pads[axes + i] or None) for i in range(axes)))],)


# Its own takes the batch's statistics if a momentum is given.
class BatchNormalization(OpRun):
    def _run(self, x: Any, *parameters: Any, **options: Any) -> tuple[Any]:
        scale, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
        return ((x - mean) / np.sqrt(variance + options["epsilon"]) * scale + bias,)


# PyTorch leaves out the last axis of a real signal, which its own insists on.
class STFT(OpRun):
    def _run(self, x: Any, step: Any, taper: Any, _length: Any, **options: Any) -> tuple[Any]:
        frames = np.lib.stride_tricks.sliding_window_view(x.reshape(x.shape[:2]), len(taper), 1)
        transform = np.fft.rfft if options["onesided"] else np.fft.fft
        spectra = transform(frames[:, :: int(step)] * taper)
        return (np.stack([spectra.real, spectra.imag], -1),)


def widen_tensor(tensor: onnx.TensorProto) -> None:
    if tensor.data_type == onnx.TensorProto.FLOAT:
        wide = onnx.numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))


def widen_graph(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        widen_tensor(tensor)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            widen_tensor(attribute.t)
        if attribute.HasField("g"):
            widen_graph(attribute.g)
        if attribute.name in ("to", "dtype") and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE


def run_exactly(path: Path, inputs: Arrays, names: list[str] | None = None) -> Arrays:
    model = onnx.load(path)
    widen_graph(model.graph)
    evaluator = ReferenceEvaluator(model, new_ops=[Conv, ConvTranspose, BatchNormalization, STFT])
    wide = {
        name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in inputs.items()
    }
    names = names or evaluator.output_names
    return dict(zip(names, evaluator.run(names, wide), strict=True))
