"""WAV input, and feeding long inputs chunk by chunk."""

import struct

import numpy as np
import pytest

SAMPLES = np.random.default_rng(0).integers(-30000, 30000, 50)
WAVE = (SAMPLES / 32768).astype(np.float32)
PCM, FLOAT = 1, 3
ENCODINGS = {
    "16-bit": (PCM, 1, 16, SAMPLES.astype("<i2").tobytes()),
    "stereo": (PCM, 2, 16, np.stack([SAMPLES + 9, SAMPLES - 9], 1).astype("<i2").tobytes()),
    "24-bit": (PCM, 1, 24, b"".join(struct.pack("<bh", 0, sample) for sample in SAMPLES)),
    "float": (FLOAT, 1, 32, WAVE.tobytes()),
}
RUNNING_SUM = """
input %x: f32[1,5] input %sum: f32[1,5] %next = add(%x, %sum) %y = neg(%next)
output %y output %next state "next" -> "sum"
"""


def wav(tools, encoding="16-bit", rate=16000):
    code, channels, bits, data = ENCODINGS[encoding]
    frame = channels * bits // 8
    header = struct.pack("<4sI4s4sI", b"RIFF", 36 + len(data), b"WAVE", b"fmt ", 16)
    header += struct.pack("<HHIIHH", code, channels, rate, rate * frame, frame, bits)
    path = tools.path(".wav")
    path.write_bytes(header + struct.pack("<4sI", b"data", len(data)) + data)
    return path


def echo(tools, input_type, preamble=""):
    return tools.compile(f"{preamble} input %x: {input_type} output %x")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_form(tools, encoding):
    path = wav(tools, encoding)
    for input_type, expected in (("f32[?,?]", WAVE[None]), ("i16[50,1]", SAMPLES[:, None])):
        actual = tools.run(echo(tools, input_type), None, "-i", path)["x"]
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("encoding", ["16-bit", "24-bit", "float"])
def test_a_model_that_decodes_wav_gets_a_plain_file(tools, encoding):
    binary = echo(tools, "u8[?]", 'metadata "wav_input" = "x"')
    assert (
        tools.run(binary, None, "-i", wav(tools, encoding))["x"].tobytes()
        == wav(tools).read_bytes()
    )


def test_sample_rate(tools):
    path = wav(tools, rate=44100)
    stated = echo(tools, "f32[?]", 'metadata "sample_rate" = "16000"')
    assert "44100 Hz" in tools.aclrun(stated, "-i", path, status=1).stderr
    as_input = echo(tools, "f32[?]", "input %sr: i64[] output %sr")
    assert tools.run(as_input, None, "-i", path)["sr"] == 44100
    error = tools.aclrun(as_input, "-i", f"x={path}", "-i", "sr=16000", status=1).stderr
    assert "44100 Hz" in error


@pytest.mark.parametrize(
    ("input_type", "flags", "message"),
    [
        ("f32[1,49,10,1]", "", "features"),
        ("f32[1,?,50]", "", "features"),
        ("f32[1,16]", "", "--stream"),
        ("f32[1,?]", "--stream", "--chunk"),
        ("f32[1,16]", "--stream --chunk 8", "chunks of 16"),
        ("f32[1,16]", "--stream --hop 17", "--hop"),
    ],
)
def test_sound_that_does_not_fit(tools, input_type, flags, message):
    result = tools.aclrun(echo(tools, input_type), "-i", wav(tools), *flags.split(), status=1)
    assert message in result.stderr


def test_damaged_wav(tools):
    path = wav(tools)
    clean = path.read_bytes()
    for size in (14, 30, 44):
        path.write_bytes(clean[:size])
        assert path.name in tools.aclrun(echo(tools, "f32[?]"), "-i", path, status=1).stderr


def test_a_wav_that_is_cut_off_inside_its_data(tools):
    path = wav(tools)
    path.write_bytes(path.read_bytes()[:-40])
    error = tools.aclrun(echo(tools, "f32[?]"), "-i", path, status=1).stderr
    assert "cut off: it has 60 of its 100 bytes" in error


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe(tools, size):
    path = wav(tools)
    clean, stated = path.read_bytes(), struct.pack("<I", size)
    path.write_bytes(clean[:4] + stated + clean[8:40] + stated + clean[44:])
    np.testing.assert_array_equal(tools.run(echo(tools, "f32[?]"), None, "-i", path)["x"], WAVE)


def test_a_stream_carries_state(tools):
    start = np.ones((1, 5), np.float32)
    outputs = tools.run(tools.compile(RUNNING_SUM), {"sum": start}, "-i", wav(tools), "--stream")
    sums = 1 + WAVE.reshape(10, 5).cumsum(0)
    np.testing.assert_allclose(outputs["y"], -sums.reshape(1, 50), atol=1e-6)
    np.testing.assert_allclose(outputs["next"], sums[-1:], atol=1e-6)


def test_a_stack_of_calls(tools):
    outputs = tools.run(tools.compile(RUNNING_SUM), {"x": WAVE.reshape(10, 1, 5)}, "--stream")
    np.testing.assert_allclose(outputs["y"], -WAVE.reshape(10, 1, 5).cumsum(0), atol=1e-6)


def test_chunks_overlap(tools):
    flags = ("-i", wav(tools), "--stream", "--chunk", 16, "--hop", 12)
    padded = np.pad(WAVE, (4, 10))
    expected = [[padded[start : start + 16]] for start in range(0, 50, 12)]
    np.testing.assert_array_equal(tools.run(echo(tools, "f32[1,?]"), None, *flags)["x"], expected)


@pytest.mark.parametrize("input_type", ["f32[2,?,3]", "f32[2,4,3]"])
def test_chunks_are_joined_to_the_whole(tools, input_type):
    whole = np.arange(66, dtype=np.float32).reshape(2, 11, 3)
    outputs = tools.run(echo(tools, input_type), {"x": whole}, "--stream", "--chunk", 4)
    np.testing.assert_array_equal(outputs["x"], whole)


def test_silero_hears_speech(tools, corpus):
    binary = tools.compile(corpus / "silero_vad/model.onnx", "--state", "stateN=state")
    flags = ("-i", corpus / "inputs/yes.wav", "--stream", "--chunk", 576, "--hop", 512)
    speech = tools.run(binary, None, *flags)["output"]
    assert speech.shape == (32, 1, 1)
    assert speech.max() > 0.9
    assert speech.min() < 0.2
