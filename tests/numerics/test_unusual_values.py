"""The default fast paths against the interpreter, on values that are unusual but real.

Each batch item is judged alone, so that a large one cannot hide the error of a small one.
"""

import numpy as np
import pytest

from harness import ERROR_BUDGET, relative_error

PADS = "window={pads=[1, 1, 1, 1]}"
LAYERS = {
    "matmul": ("4,48,384", "%y = matmul(%x, f32[384,128] random(1))"),
    "pointwise after relu": (
        "4,8,8,128",
        """%a = conv(%x, f32[128,128,1,1] random(1)) {activation=relu}
        %y = conv(%a, f32[128,128,1,1] random(2))""",
    ),
    "cook-toom": ("4,14,14,32", f"%y = conv(%x, f32[32,32,3,3] random(1)) {{{PADS}}}"),
    "edge filters": (
        "4,16,16,32",
        """%w = f32[32,32,3,3] random(1)
        %mean = reduce(%w, [2, 3]) {reduction=mean, keep_dims}
        %edges = sub(%w, %mean)
        %y = conv(%x, %edges)""",
    ),
    "cook-toom 1-d": ("4,96,32", "%y = conv(%x, f32[32,32,7] random(1))"),
    "scaled input": (
        "4,14,14,32",
        """%centred = sub(%x, 127.5)
        %scaled = mul(%centred, 0.0078)
        %y = conv(%scaled, f32[32,32,3,3] random(1))""",
    ),
    "layer norm": ("4,8,384", "%y = normalize(%x) {axes=[2], epsilon=1e-5}"),
    "softmax": ("4,8,384", "%y = softmax(%x) {axis=-1}"),
    **{name: ("4,8,64", f"%y = {name}(%x)") for name in ("tanh", "sigmoid", "gelu_tanh")},
    # Its far tail, below 1e-20, has only the absolute accuracy of the usual 1 + erf.
    "gelu": ("4,8,64", "%near = max(%x, -4.0)\n%y = gelu(%near)"),
}


def replaced(x, index, value):
    x[index] = value
    return x


def by_item(x, factors):
    return x * np.reshape(factors, (-1,) + (1,) * (x.ndim - 1))


VALUES = {
    "outlier channels": lambda x: replaced(x, (..., [3, 17]), x[..., [3, 17]] * 1000),
    "pixels": lambda x: np.round(200 + 10 * x),
    "log-mel": lambda x: x - 11.5,
    "unlike items": lambda x: by_item(x, [1e-12, 1, 1e12, 1e-4]),
    "padding": lambda x: replaced(by_item(x, [1, 0, 1, 1]), np.s_[2, 3:], 0),
    "not finite": lambda x: replaced(replaced(x, np.s_[1, 2, 5], np.nan), np.s_[2, 1, 0], np.inf),
    "some denormals": lambda x: replaced(x, np.s_[..., ::3], 1e-41),
}


def compile_both(tools, text):
    """The model by default, and as it is written."""
    return tools.compile(text), tools.compile(text, "--target", "interp", "--passes=")


def wrong_items(tools, binaries, inputs):
    """The errors beyond the budget, by batch item. One that is not finite must only stay so."""
    inputs = {name: array.astype(np.float32) for name, array in inputs.items()}
    fast, reference = (tools.run(binary, inputs)["y"] for binary in binaries)
    errors = {}
    for item, (got, wanted) in enumerate(zip(fast, reference, strict=True)):
        if np.isfinite(wanted).all():
            errors[item] = relative_error(got, wanted)
        elif np.isfinite(got).all():
            errors[item] = np.inf
    return {item: error for item, error in errors.items() if not error <= ERROR_BUDGET}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer(tools, layer):
    shape, body = LAYERS[layer]
    binaries = compile_both(tools, f"input %x: f32[{shape}]\n{body}\noutput %y")
    normal = np.random.default_rng(0).normal(size=[int(size) for size in shape.split(",")])
    wrong = {
        name: errors
        for name, change in VALUES.items()
        if (errors := wrong_items(tools, binaries, {"x": change(normal.copy())}))
    }
    assert not wrong


@pytest.mark.parametrize(
    "body",
    [
        "%y = batch_norm(%x, %scale, %scale, %mean, %variance) {axis=1, epsilon=1e-5}",
        """%z = batch_norm(%x, %scale, %scale, %mean, %variance) {axis=1, epsilon=1e-5}
        %y = matmul(%z, f32[16,16] random(3))""",
        "%centred = sub(%x, %mean)\n%y = div(%centred, %variance)",
        "%centred = sub(%x, 30000.0)\n%y = mul(%centred, 0.7)",
        "%y = normalize(%x) {axes=[1], epsilon=1e-5}",
        "%y = normalize(%x, %scale, %scale) {axes=[1], epsilon=1e-5}",
        "%y = normalize(%x, %scale, %scale) {axes=[0], epsilon=1e-5}",
        """%groups = reshape(%x, [1, 4, 4, 4])
        %y = normalize(%groups) {axes=[1, 3], epsilon=1e-5}""",
    ],
)
def test_features_far_from_zero(tools, body):
    """Such as years or pressures, which the model itself centres."""
    text = f"""
    input %x: f32[4,16]
    %scale = f32[16] random(1)
    %mean = f32[16] 30000
    %variance = f32[16] random(2, 1, 2)
    {body}
    output %y"""
    x = np.random.default_rng(0).normal(30000, 1, (4, 16))
    assert not wrong_items(tools, compile_both(tools, text), {"x": x})


@pytest.mark.parametrize("width", [18, 20, 22, 24])
def test_long_tiles_on_an_offset_that_the_taps_cancel(tools, width):
    text = f"""
    input %x: f32[1,24,{width},128]
    %w = f32[128,128,1,7] random(1)
    %mean = reduce(%w, [3]) {{reduction=mean, keep_dims}}
    %edges = sub(%w, %mean)
    %y = conv(%x, %edges)
    output %y"""
    x = np.random.default_rng(0).normal(200, 1, (1, 24, width, 128))
    assert not wrong_items(tools, compile_both(tools, text), {"x": x})


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize(("image", "kernel"), [(30, "3,3"), (28, "5,5"), (23, "1,7")])
def test_an_image_that_the_channels_share_and_cancel(tools, image, kernel, size):
    text = f"""
    input %x: f32[2,{image},{image},64]
    %w = f32[32,64,{kernel}] random(1)
    %mean = reduce(%w, [1]) {{reduction=mean, keep_dims}}
    %differences = sub(%w, %mean)
    %y = conv(%x, %differences)
    output %y"""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2, image, image, 64))
    x[1] += generator.normal(0, size, (image, image, 1))
    assert not wrong_items(tools, compile_both(tools, text), {"x": x})


@pytest.mark.parametrize(
    "body",
    [
        "%flat = reshape(%x, [1, -1])\n%y = matmul(%flat, %flat) {transpose_weights}",
        "%y = average_pool(%x) {kernel=[256, 256], window={strides=[256, 256]}}",
        "%line = reshape(%x, [1, -1, 4])\n%y = average_pool(%line) {kernel=[65536]}",
        "%y = conv(%x, f32[4,1,256,256] 0.3) {groups=4}",
    ],
)
def test_long_sums_of_like_terms(tools, body):
    binaries = compile_both(tools, f"input %x: f32[1,256,256,4]\n{body}\noutput %y")
    assert not wrong_items(tools, binaries, {"x": np.full((1, 256, 256, 4), 0.7)})


def test_an_outlier_that_few_columns_read(tools):
    """The other columns' results are small beside the input, and must be right all the same."""
    generator = np.random.default_rng(0)
    weights = generator.normal(size=(384, 384)).astype(np.float32)
    weights[5] = 0
    weights[5, :4] = 1000
    weights[:, :4] *= 1e-9
    np.save(tools.folder / "weights.npy", weights)
    text = 'input %x: f32[2,48,384]\n%y = matmul(%x, npy("weights.npy"))\noutput %y'
    x = replaced(generator.normal(size=(2, 48, 384)), np.s_[..., 5], 1e5)
    assert not wrong_items(tools, compile_both(tools, text), {"x": x})


@pytest.mark.parametrize(
    ("body", "unit"),
    [
        ("%h = matmul(%x, %plain)\n%y = matmul(%h, %decayed)", 1),
        ("%y = matmul(%x, %decayed)", 1e20),
        ("%h = matmul(%x, %huge)\n%y = matmul(%h, %decayed)", 1),
    ],
)
def test_vanishing_weights(tools, body, unit):
    """They are negligible, unless the input's unit or another layer makes up for them."""
    generator = np.random.default_rng(0)
    plain, decayed, huge = generator.normal(size=(3, 64, 64)).astype(np.float32)
    decayed[5] *= 1e-20
    decayed[:, 9] *= 1e-40
    huge[:, 5] *= 1e20
    text = "input %x: f32[2,48,64]\n"
    for name, weights in {"plain": plain, "decayed": decayed, "huge": huge}.items():
        np.save(tools.folder / f"{name}.npy", weights)
        text += f'%{name} = npy("{name}.npy")\n'
    x = generator.normal(size=(2, 48, 64))
    x[..., 5] *= unit
    assert not wrong_items(tools, compile_both(tools, f"{text}{body}\noutput %y"), {"x": x})


def sink(query, key, value):
    """Every query looks at the first key, whose value is tiny."""
    query[..., 0] = 8
    key[..., 0] = 0
    key[..., 0, 0] = 8
    value[..., 0, :] *= 1e-4


def ignored_outlier(query, key, value):
    """No query looks at the first key, whose value is huge."""
    query[..., 0] = 8
    key[..., 0, 0] = -16
    value[..., 0, :] *= 1e5


def outlier_channels(query, key, value):
    query[..., 3] *= 1e-3
    key[..., 3] *= 1e3
    value[..., 5] *= 1e3


def poisoned_item(query, key, value):
    key[1, 0, 7, 2] = np.nan


@pytest.mark.parametrize("change", [sink, ignored_outlier, outlier_channels, poisoned_item])
@pytest.mark.parametrize("filler", [-np.inf, -3e38, -10000])
def test_attention(tools, change, filler):
    text = """
    input %query: f32[2,1,128,16]
    input %key: f32[2,1,128,16]
    input %value: f32[2,1,128,16]
    input %mask: f32[2,1,1,128]
    %turned = transpose(%key) {order=[0, 1, 3, 2]}
    %products = matmul(%query, %turned)
    %scores = mul(%products, 0.25)
    %masked = add(%scores, %mask)
    %weights = softmax(%masked) {axis=-1}
    %y = matmul(%weights, %value)
    output %y"""
    binaries = compile_both(tools, text)
    query, key, value = np.random.default_rng(0).normal(size=(3, 2, 1, 128, 16))
    change(query, key, value)
    mask = replaced(np.zeros((2, 1, 1, 128)), np.s_[0, ..., 120:], filler)
    inputs = {"query": query, "key": key, "value": value, "mask": mask}
    assert not wrong_items(tools, binaries, inputs)
