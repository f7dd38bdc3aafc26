"""Small models in text IR that reach every kernel and branch. Each line gives an output."""

import re

CURVES = (
    "abs neg sign floor ceil round exp expm1 log1p erf sin cos tan asin acos atan sinh cosh tanh "
    "asinh atanh relu sigmoid hard_swish silu gelu gelu_tanh softplus softsign mish reciprocal"
)
SHAPED_CURVES = "clip affine leaky_relu hard_sigmoid elu scaled_tanh threshold scaled_hard_swish"
LSTM = "gate=sigmoid, candidate=tanh, output=tanh"
GRU = "gate=sigmoid, candidate=tanh"


def model(inputs, *lines):
    """`R[...]` is a seeded constant. A line that starts with a number has so many results."""
    text = [f"input %{name}: {kind}" for name, kind in inputs.items()]
    outputs = []
    for index, line in enumerate(lines):
        if line.startswith("%"):
            text.append(line)
            continue
        count, call = re.fullmatch(r"(\d?) ?(.*)", line).groups()
        names = [f"%out{index}_{i}" for i in range(int(count or 1))]
        text.append(f"{', '.join(names)} = {call}")
        outputs += [f"output {name}" for name in names]
    seeded = re.sub(r"R(\[.*?\])", lambda m: f"f32{m[1]} random({m.start()})", "\n".join(text))
    return "\n".join([seeded, *outputs])


CASES = {
    "conv": model(
        {"x": "f32[2,7,6,8]", "odd": "f32[1,3,9,8]", "line": "f32[2,11,6]", "w": "f32[5,8,2,2]"},
        "conv(%x, R[12,8,3,3], R[12], R[2,1,1,12]) {window={pads=[1,0,2,1]}, activation=relu}",
        "conv(%x, R[8,8,1,1], _, %x)",
        "conv(%x, R[7,8,1,1]) {window={strides=[2,3]}}",
        "conv(%x, R[6,4,2,3], R[6]) {groups=2, window={dilations=[3,1], strides=[1,2]}}",
        "conv(%x, %w)",
        "%planes = transpose(%odd) {order=[0,2,3,1]}",
        "conv(%planes, R[9,3,3,3]) {window={strides=[2,2], padding=same_upper}}",
        "conv(%line, R[4,6,3], R[4], R[1]) {window={pads=[2,0]}}",
        "conv_transpose(%x, R[4,4,3,2], R[4]) {groups=2, window={strides=[2,3], pads=[1,0,0,1]}}",
    ),
    "window": model(
        {"x": "f32[2,7,6,8]", "odd": "f32[1,9,5]"},
        "conv(%x, R[8,1,3,3], R[8], %x) {groups=8, window={pads=[1,1,1,1]}, activation=relu}",
        "conv(%odd, R[10,1,3], R[10]) {groups=5, window={strides=[2], dilations=[2]}}",
        "max_pool(%x) {kernel=[3,2], window={strides=[2,2], pads=[1,0,1,0]}, ceil_mode}",
        "average_pool(%x) {kernel=[3,3], window={pads=[1,1,1,1]}}",
        "average_pool(%odd) {kernel=[3], window={strides=[2], pads=[1,0]}, "
        "ceil_mode, count_padding}",
    ),
    "matmul": model(
        {"a": "f32[2,3,5,12]", "b": "f32[3,12,7]", "v": "f32[12]", "long": "f32[2,600]"},
        "matmul(%a, R[12,8], R[8], R[5,1]) {activation=gelu}",
        "matmul(%a, %b)",
        "matmul(%a, %v)",
        "matmul(%v, %b)",
        "matmul(%b, R[3,9,12]) {transpose_input, transpose_weights}",
        "matmul(%long, R[600,6], R[6])",
    ),
    "attention": model(
        {"q": "f32[2,3,5,8]", "k": "f32[2,1,7,8]", "v": "f32[7,6]"},
        "attention(%q, %k, %v, R[2,1,1,7]) {scale=0.3}",
        "attention(%q, %k, %k, f32[5,1] [0, -inf, 0, 0, 1]) {scale=1, zero_masked_rows}",
        "attention(%q, R[3,150,8], R[2,1,150,12], R[5,150]) {scale=0.5}",
    ),
    "lines": model(
        {"x": "f32[3,70,9]", "row": "f32[1,700]"},
        "reduce(%x, [1]) {reduction=mean}",
        "reduce(%x, [0,2]) {reduction=max, keep_dims}",
        "reduce(%x, [-1]) {reduction=product}",
        "reduce(%row) {reduction=min}",
        "softmax(%row) {axis=-1}",
        "softmax(%x) {axis=1, log}",
        "normalize(%x, R[9], R[70,1]) {axes=[1,2], epsilon=1e-5}",
        "normalize(%x) {axes=[-1], epsilon=1e-5, rms}",
    ),
    "curves": model(
        {"x": "f32[40]"},
        *[f"{name}(%x)" for name in CURVES.split()],
        *[f"{name}(%x) {{alpha=0.25, beta=0.75}}" for name in SHAPED_CURVES.split()],
        "%big = affine(%x) {alpha=1, beta=2.5}",
        *[f"{name}(%big)" for name in ("sqrt", "rsqrt", "log", "acosh")],
    ),
    "elementwise": model(
        {"x": "f32[4,1,10]", "y": "f32[5,1]"},
        *[f"{name}(%x, %y)" for name in ("sub", "div", "mod", "fmod", "min", "prelu", "atan2")],
        "%less = less(%x, %y)",
        "%more = not(%less)",
        "select(%more, %x, 2.0)",
        "%wide = mul(%x, 300.0)",
        "%i = cast(%wide) {to=i32}",
        "%square = mul(%i, %i)",
        "div(%square, i32[] -7)",
        "cast(%wide) {to=u8}",
        "%size = abs(%y)",
        "pow(%size, %x)",
    ),
    "quantize": model(
        {"x": "f32[3,5,8]"},
        "%q = quantize(%x, 0.004, u8[] 120) {to=u8}",
        "dequantize(%q, R[5], u8[5] [1,2,3,4,200]) {to=f32, axis=1}",
        "quantize(%x, R[8]) {to=i8, axis=-1, rounding=half_away}",
    ),
    "movement": model(
        {"x": "f32[2,5,6,3]"},
        "transpose(%x) {order=[3,1,0,2]}",
        "slice(%x, [4], [0], [2], [-2])",
        "concat(%x, R[2,5,2,3], %x) {axis=2}",
        "pad(%x, [0,1,-1,0,0,2,3,0], 1.5)",
        "pad(%x, [0,2,2,0,0,1,3,0]) {mode=reflect}",
        "tile(%x, [1,2,1,2])",
        "resize(%x, _, [9,4]) {axes=[1,2], mode=nearest}",
        "resize(%x, [1.7,0.6]) {axes=[1,2], mode=cubic, cubic_coefficient=-0.75, antialias}",
        "gather(%x, i32[2,2] [0,-1,3,3]) {axis=1}",
        "gather(%x, i64[2,3] [0,1,5,-2,2,2]) {axis=2, batch_dims=1}",
        "gather_elements(%x, i64[2,2,2,3] random(1, 0, 5)) {axis=1}",
    ),
    "lstm": model(
        {"four": "f32[3,5,64]", "three": "f32[2,3,15]"},
        f"3 lstm(%four, R[2,32,8], i32[5] [3,0,2,1,3], R[2,5,8], R[2,1,8], R[2,24]) "
        f"{{{LSTM}, direction=both, gate_clip=2, cell_clip=0.8}}",
        f"3 lstm(%three, R[1,15,4], _, _, _, R[1,10], R[1,15], R[1,15], R[1,4,5], R[1,4]) "
        f"{{{LSTM}, batch_major, coupling=input_from_forget, epsilon=1e-3, projection_clip=0.9}}",
        f"3 lstm(%three, R[1,15,5]) {{{LSTM}, direction=reverse, coupling=forget_from_input}}",
        f"3 lstm(%three, R[1,15,5], bool[3,2] [1,0,0,1,1,0]) "
        f"{{{LSTM}, batch_major, coupling=forget_from_input}}",
    ),
    "gru": model(
        {"x": "f32[4,1,36]"},
        f"2 gru(%x, R[1,36,12], _, R[1,1,12], R[1,12]) {{{GRU}, linear_before_reset}}",
        f"2 gru(%x, R[2,18,6], [3], _, R[2,6]) {{{GRU}, direction=both}}",
        "2 rnn(%x, R[1,36,36]) {candidate=tanh}",
        "%pairs = reshape(%x, [2,2,36])",
        f"2 gru(%pairs, R[2,18,6], bool[2,2] [1,0,0,1], R[2,2,6]) {{{GRU}, direction=both}}",
    ),
}
