"""Networks from torchvision and timm, exported to ONNX, and a seeded draw among them."""

import random
import re
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision

from bench import BenchError
from bench.models import TARGETS, ZOOS

MOST_PARAMETERS = 50_000_000
ODD_SIDES = range(161, 288, 2)


def create(zoo: str, name: str) -> Any:
    """A timm name with a tag, such as resnet18.a1_in1k, brings its trained weights."""
    if zoo == "timm" and timm.is_model(name):
        return timm.create_model(name, pretrained="." in name, exportable=True)
    if zoo == "torchvision" and name in torchvision.models.list_models():
        return torchvision.models.get_model(name)
    raise BenchError(f"{zoo} has no network {name}")


def default_shape(network: Any) -> tuple[int, ...]:
    return (1, *getattr(network, "pretrained_cfg", {}).get("input_size", (3, 224, 224)))


def imitate_training(network: Any, shape: tuple[int, ...]) -> None:
    """Wakes the branches that start at zero, and gives batch norms true statistics."""
    network.eval()
    for parameter in network.parameters():
        if parameter.abs().max() < 1e-4:
            parameter.uniform_(-0.1, 0.1)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d) and module.affine:
            module.bias.uniform_(0, 1).mul_(module.weight.abs())
            module.eps = max(module.eps, 1e-3)
            module.momentum = 1.0
            module.train()
    network(torch.rand(4, *shape[1:]) * 2 - 1)


def export(zoo: str, name: str, shape: tuple[int, ...] | None, path: Path) -> None:
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        network = create(zoo, name)
        shape = shape or default_shape(network)
        if "." not in name:
            imitate_training(network, shape)
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = (torch.zeros(shape),)
        try:
            torch.onnx.export(network.eval(), sample, partial, input_names=["image"], dynamo=False)
        except torch.onnx.OnnxExporterError as error:
            raise BenchError("PyTorch cannot export it to ONNX") from error
    partial.rename(path)


def accepts(network: Any, shape: tuple[int, ...]) -> bool:
    try:
        with torch.no_grad():
            network(torch.zeros(shape))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


def families(zoo: str) -> list[list[str]]:
    """Networks by architecture, so that one with a hundred variants is not drawn more often."""
    if zoo == "timm":
        groups = [timm.list_models(module=module) for module in timm.list_modules()]
        return [[name for name in group if not name.startswith("test_")] for group in groups]
    by_stem: dict[str, list[str]] = {}
    for name in torchvision.models.list_models(torchvision.models):
        by_stem.setdefault(re.split(r"[\d_]", name)[0], []).append(name)
    return list(by_stem.values())


def draw(count: int, seed: int) -> list[str]:
    """Names `count` networks, each at batch 1, at batch 8 and, if it can, at an odd size."""
    chance = random.Random(seed)
    candidates = {zoo: [group for group in families(zoo) if group] for zoo in ZOOS}
    names: list[str] = []
    drawn = set(TARGETS)
    while len(drawn) < len(TARGETS) + count:
        zoo = chance.choice(ZOOS)
        name = chance.choice(chance.choice(candidates[zoo]))
        odd = (1, 3, chance.choice(ODD_SIDES), chance.choice(ODD_SIDES))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if name in drawn or parameter_count(zoo, name) > MOST_PARAMETERS:
                continue
            network = create(zoo, name).eval()
        drawn.add(name)
        usual = default_shape(network)
        shapes = [usual, (8, *usual[1:])] + [odd] * accepts(network, odd)
        names += [f"{zoo}:{name}@{'x'.join(map(str, shape))}" for shape in shapes]
    return names


def parameter_count(zoo: str, name: str) -> int:
    """Found without making the weights, which for some networks would not fit in memory."""
    if zoo == "torchvision":
        return int(next(iter(torchvision.models.get_model_weights(name))).meta["num_params"])
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in create(zoo, name).parameters())
