"""PyTorch's side of bench.gpu: batch norm folded, cuDNN's search, CUDA graph replay, no TF32."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import nn
from torch.fx.experimental.optimization import fuse

from bench import Arrays

Timer = Callable[[], tuple[float, float]]  # milliseconds with and without transfers


class DeepSpeech(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, cells: int = 2048) -> None:
        super().__init__()
        self.dense = nn.ModuleList(nn.Linear(size, cells) for size in (494, cells, cells, cells))
        self.lstm = nn.LSTM(cells, cells)
        self.letters = nn.Linear(cells, 29)

    def forward(self, x: Any, h: Any, c: Any) -> Any:
        x = x.reshape(16, 1, -1)
        for index, layer in enumerate(self.dense):
            if index == 3:
                x, (h, c) = self.lstm(x, (h[None], c[None]))
            x = layer(x).clamp_(0, 20)
        return self.letters(x).softmax(-1), h, c


def network(name: str) -> Any:
    if name == "bert":
        layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
        return nn.TransformerEncoder(layer, 6).eval()
    if name.startswith("deepspeech"):
        return DeepSpeech().eval()
    options = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
    return fuse(torchvision.models.get_model(name, **options).eval())


def median_ms(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs + 10):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[10:]) * 1e3


def replay(model: Any, dtype: Any, layout: Any, inputs: Arrays, runs: int) -> Timer:
    host = [torch.from_numpy(array) for array in inputs.values()]
    device = [tensor.cuda() for tensor in host]

    def forward() -> list[Any]:
        results = model(*(tensor.to(dtype, memory_format=layout) for tensor in device))
        return [item.float() for item in (results if isinstance(results, tuple) else [results])]

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = forward()
    returned = [tensor.cpu() for tensor in outputs]

    def whole_run() -> None:
        for target, source in zip(device, host, strict=True):
            target.copy_(source)
        graph.replay()
        for target, source in zip(returned, outputs, strict=True):
            target.copy_(source)

    def timer(model: Any = model) -> tuple[float, float]:  # the graph reads the model's memory
        return median_ms(whole_run, runs), median_ms(graph.replay, runs)

    return timer


def pytorch_timer(name: str, precision: str, inputs: Arrays, runs: int) -> Timer:
    """For the better memory format."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    dtype = torch.float16 if precision == "fp16" else torch.float32
    layouts = [torch.contiguous_format] + ([torch.channels_last] if "image" in inputs else [])
    with torch.no_grad():
        timers = [
            replay(
                network(name).to("cuda", dtype, memory_format=layout), dtype, layout, inputs, runs
            )
            for layout in layouts
        ]
    return min(timers, key=lambda timer: timer())
