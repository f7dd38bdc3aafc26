"""Constants that disagree with each other are refused, even where the input's shape is open."""

import pytest

# Each is the input's type, a node, and part of the message.
CASES = {
    "batch norm": (
        "f32[2,?,3]",
        "%y = batch_norm(%x, f32[5] 2, f32[5] 1, f32[7] 0.5, f32[5] 3) {axis=1, epsilon=1}",
        "the mean must be f32[5], not f32[7]",
    ),
    "normalize": (
        "f32[2,?]",
        "%y = normalize(%x, f32[5] 2, f32[7] 1) {axes=[1]}",
        "the scale and the bias: f32[5] and f32[7] do not broadcast",
    ),
    "matmul": (
        "f32[*]",
        "%y = matmul(%x, f32[3,5] 2, f32[7] 1)",
        "the bias must be f32[5], not f32[7]",
    ),
    "conv": (
        "f32[*]",
        "%y = conv(%x, f32[5,3,1] 2, f32[7] 1)",
        "the bias must be f32[5], not f32[7]",
    ),
    "quantize": (
        "f32[2,?]",
        "%y = quantize(%x, f32[5] 2, u8[7] 1) {to=u8, axis=1}",
        "the zero point must be u8[5], not u8[7]",
    ),
    "dequantize": (
        "u8[*]",
        "%y = dequantize(%x, f32[2,5] 2, u8[2,7] 1) {to=f32, axis=1, block_size=4}",
        "the zero point must be u8[2,5], not u8[2,7]",
    ),
    "gru": (
        "f32[?,?,?]",
        "%y, %state = gru(%x, f32[1,15,5] 2, _, _, f32[1,7] 1)",
        "the candidate bias must be f32[1,5], not f32[1,7]",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_constants_of_unlike_lengths(tools, case):
    input_type, node, message = CASES[case]
    model = tools.save(f"input %x: {input_type}\n{node}\noutput %y")
    assert message in tools.aclc(model, "-o", tools.path(".bin"), status=1).stderr
