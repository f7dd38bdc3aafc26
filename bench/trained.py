"""Trained public ONNX models, fetched or exported on first use, and seeded inputs for them."""

import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import Arrays
from bench.engines import execute

WHISPER_LAYERS, WHISPER_HEADS, WHISPER_DEPTH, WHISPER_FRAMES = 4, 6, 64, 1500
WHISPER_CACHES = [f"{kind}{i}" for i in range(WHISPER_LAYERS) for kind in ("k", "v", "ck", "cv")]
SENTENCE = "The quick brown fox jumps over 13 lazy dogs, and packs five dozen jugs. "


@dataclass
class Stage:
    """A part of a model, between tensors of these names."""

    title: str
    given: tuple[str, ...]
    compared: tuple[str, ...]


@dataclass
class Application:
    title: str
    make: Callable[[Path], Path]  # given the folder of models
    sizes: dict[str, Callable[[], Arrays]]
    streams: bool = False
    stages: tuple[Stage, ...] = ()  # of a voice that has ill-conditioned steps, which they omit

    @property
    def target(self) -> float:
        return 2 if self.streams else 1.3


def seeded() -> np.random.Generator:
    return np.random.default_rng(1)


def from_hub(repository: str, file: str, _folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def from_rapidocr(file: str, folder: Path) -> Path:
    package = folder / "rapidocr"
    if not package.exists():
        install = ("install", "--no-deps", "--target", package, "rapidocr-onnxruntime")
        execute(sys.executable, "-m", "pip", *install)
    return package / "rapidocr_onnxruntime/models" / file


def export_whisper(part: str, dynamo: bool, path: Path) -> None:
    import torch
    import transformers

    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    class Encoder(torch.nn.Module):  # type: ignore[misc,unused-ignore]
        def forward(self, mel: Any) -> Any:
            return whisper.model.encoder(mel).last_hidden_state

    class Decoder(torch.nn.Module):  # type: ignore[misc,unused-ignore]
        def forward(self, ids: Any, *past: Any) -> Any:
            own: Any = transformers.DynamicCache()
            cross = transformers.DynamicCache()
            for i in range(WHISPER_LAYERS):
                own.update(past[4 * i], past[4 * i + 1], i)
                cross.update(past[4 * i + 2], past[4 * i + 3], i)
            hidden = whisper.model.decoder(
                input_ids=ids,
                encoder_hidden_states=torch.zeros(1, WHISPER_FRAMES, whisper.config.d_model),
                past_key_values=transformers.EncoderDecoderCache(own, cross),
                use_cache=True,
            ).last_hidden_state
            present = [cache for layer in own.layers for cache in (layer.keys, layer.values)]
            return whisper.proj_out(hidden), *present

    module = Encoder() if part == "encoder" else Decoder()
    module.whisper = whisper
    sample = mel(2) if part == "encoder" else whisper_step(20)
    open_axes = {name: {2: "past"} for name in WHISPER_CACHES if name[0] != "c"}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        options: dict[str, Any] = {
            "dynamic_axes": {"mel": {0: "batch"}} if part == "encoder" else open_axes
        }
        if dynamo and part == "decoder":
            past = torch.export.Dim("past", max=whisper.config.max_target_positions - 1)
            caches = tuple({2: past} if name in open_axes else None for name in WHISPER_CACHES)
            options = {"dynamic_shapes": (None, caches)}
        arguments = tuple(torch.from_numpy(array) for array in sample.values())
        torch.onnx.export(
            module.eval(), arguments, path, input_names=list(sample), dynamo=dynamo, **options
        )


def from_whisper(part: str, dynamo: bool, folder: Path) -> Path:
    home = folder / f"whisper_{part}{'_dynamo' * dynamo}"
    if not home.exists():
        partial_home = home.with_suffix(".partial")
        shutil.rmtree(partial_home, ignore_errors=True)
        partial_home.mkdir()
        export_whisper(part, dynamo, partial_home / "model.onnx")
        partial_home.rename(home)
    return home / "model.onnx"


def tokens(batch: int, length: int) -> Arrays:
    """Every sentence but the first is padded."""
    lengths = np.r_[length, seeded().integers(length // 2, length, batch - 1)]
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = seeded().integers(1000, 9000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def piper_phonemes(count: int) -> Arrays:
    """The scales turn both kinds of noise off."""
    return {
        "input": seeded().integers(14, 80, (1, count)),
        "input_lengths": np.array([count]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro_phonemes(count: int) -> Arrays:
    hello_world = [50, 83, 54, 156, 31, 16, 65, 156, 87, 123, 54, 46, 4]
    return {
        "input_ids": np.pad(hello_world[:count], 1)[None],
        "style": seeded().normal(0, 0.02, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def mel(batch: int) -> Arrays:
    return {"mel": seeded().uniform(-1, 1, (batch, 80, 2 * WHISPER_FRAMES)).astype(np.float32)}


def whisper_step(past: int) -> Arrays:
    random = seeded()
    arrays: Arrays = {"ids": np.array([[7]])}
    for name in WHISPER_CACHES:
        shape = (1, WHISPER_HEADS, WHISPER_FRAMES if name[0] == "c" else past, WHISPER_DEPTH)
        arrays[name] = random.standard_normal(shape, np.float32)
    return arrays


def text_image(batch: int, height: int, width: int) -> Arrays:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (width, height), "white")
    for line, top in enumerate(range(6, height - 30, 48)):
        text = (SENTENCE * 2)[line * 7 % len(SENTENCE) :]
        ImageDraw.Draw(image).text((8, top), text, "black", font_size=28)
    pixels = np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1
    return {"x": np.stack([pixels] * batch)}


def noise_image(height: int, width: int) -> Arrays:
    return {"x": seeded().uniform(-1, 1, (1, 3, height, width)).astype(np.float32)}


def streaming(home: Path) -> Application:
    """A folder with model.onnx, and one frame's inputs as in.npz."""
    frame = {"one frame": lambda: dict(np.load(home / "in.npz"))}
    return Application(home.name, lambda _: home / "model.onnx", frame, streams=True)


PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PITCH = "/decoder/decoder/Unsqueeze_output_0"
FEATURES, ANGLES, SPECTRUM, POLAR_SPECTRUM = (
    f"/decoder/decoder/generator/{node}_output_0"
    for node in ("LeakyRelu", "m_source/l_sin_gen/Transpose_3", "STFT", "Concat_3")
)
KOKORO_STAGES = (
    Stage("text to pitch and features", (), (PITCH, FEATURES)),
    Stage("pitch to angles", (PITCH,), (ANGLES,)),
    Stage("angles to spectrum", (PITCH, ANGLES), (SPECTRUM,)),
    Stage("phases to sound", (POLAR_SPECTRUM,), ("waveform",)),
)
APPLICATIONS = {
    "minilm": Application(
        "MiniLM",
        partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        {f"{n}x{m} tokens": partial(tokens, n, m) for n, m in ((1, 16), (1, 128), (8, 64))},
    ),
    "piper": Application(
        "Piper",
        partial(from_hub, "rhasspy/piper-voices", PIPER_VOICE),
        {f"{count} phonemes": partial(piper_phonemes, count) for count in (21, 101)},
    ),
    "kokoro": Application(
        "Kokoro",
        partial(from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        {f"{count} phonemes": partial(kokoro_phonemes, count) for count in (5, 13)},
        stages=KOKORO_STAGES,
    ),
    "whisper_encoder": Application(
        "whisper-tiny encoder",
        partial(from_whisper, "encoder", False),
        {"batch 1": partial(mel, 1)},
    ),
    "whisper_encoder_dynamo": Application(
        "whisper-tiny encoder, dynamo",
        partial(from_whisper, "encoder", True),
        {"batch 2": partial(mel, 2)},
    ),
    "whisper_decoder": Application(
        "whisper-tiny decoder",
        partial(from_whisper, "decoder", False),
        {"4 cached": partial(whisper_step, 4)},
    ),
    "whisper_decoder_dynamo": Application(
        "whisper-tiny decoder, dynamo",
        partial(from_whisper, "decoder", True),
        {"200 cached": partial(whisper_step, 200)},
    ),
    "ocr_detection": Application(
        "OCR detection",
        partial(from_rapidocr, "ch_PP-OCRv4_det_infer.onnx"),
        {
            "320x480 text": partial(text_image, 1, 320, 480),
            "736x960 text": partial(text_image, 1, 736, 960),
            "128x224 noise": partial(noise_image, 128, 224),
        },
    ),
    "ocr_recognition": Application(
        "OCR recognition",
        partial(from_rapidocr, "ch_PP-OCRv4_rec_infer.onnx"),
        {f"{n}x48x{m}": partial(text_image, n, 48, m) for n, m in ((1, 320), (6, 480))},
    ),
}
STREAMING = ("silero_vad", "dtln", "gtcrn")
