"""The flags that change a model's inputs and outputs, and --verify."""

import re

import numpy as np
import onnx.parser
import pytest

from harness import relative_error

RANDOM = np.random.default_rng(0)

SUM = """
input %a: f32[batch,?]
input %b: f32[batch,3]
%y = add(%a, %b)
output %y
"""


def onnx_model(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)


def inputs_of(tools, model, *flags):
    text = tools.aclc(tools.save(model), "--emit", "ir", *flags).stdout
    return re.findall(r"^input %(.*)", text, re.M)


def test_pinning(tools):
    assert inputs_of(tools, SUM) == ["a: f32[batch,?]", "b: f32[batch,3]"]
    assert inputs_of(tools, SUM, "--dim", "batch=2") == ["a: f32[2,?]", "b: f32[2,3]"]
    assert inputs_of(tools, SUM, "--shape", "a=?x1") == ["a: f32[batch,1]", "b: f32[batch,3]"]
    assert inputs_of(tools, "input %a: f32[*] output %a", "--shape", "a=") == ["a: f32[]"]


def test_pinned_rank_is_known_to_the_frontend(tools):
    model = onnx_model("g (float[2,3,5] x) => (float[?,?,?] y) { y = GlobalAveragePool(x) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    x = RANDOM.random((2, 3, 5), np.float32)
    y = tools.run(tools.compile(model, "--shape", "x=?x3x?"), {"x": x})["y"]
    assert relative_error(y, x.mean(2, keepdims=True)) < 1e-6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "b=2x4"], 'input "b" is f32[?,3], and cannot be f32[2,4]'),
        (["--shape", "a=2x4"], "do not broadcast"),
        (["--shape", "c=2"], 'there is no input "c"'),
        (["--dim", "bacth=2"], 'did you mean "batch"?'),
        (["--shape", "a=1x3", "--dim", "batch=2"], '"batch" is already 1'),
        (["--const", "b=1,2"], "takes 3 elements, not 2"),
        (["--const", "b=one"], 'expected a number, not "one"'),
        (["--state", "z=a"], 'there is no output "z"'),
        (["--io-layout", "nhwc"], "no input or output is an image"),
        (["--signature", "serve"], "does not apply to text IR"),
    ],
)
def test_refusals(tools, flags, message):
    assert message in tools.aclc(tools.save(SUM), *flags, status=1).stderr


@pytest.mark.parametrize(
    ("text", "value"),
    [("2.5", [[2.5] * 3]), ("1,2,3", [[1, 2, 3]]), ("1,2,3,4,5,6", [[1, 2, 3], [4, 5, 6]])],
)
def test_const(tools, text, value):
    a, b = RANDOM.random((2, 3), np.float32), np.float32(value)
    np.save(tools.folder / "b.npy", b)
    for given in (text, tools.folder / "b.npy"):
        binary = tools.compile(SUM, "--const", f"b={given}")
        np.testing.assert_array_equal(tools.run(binary, {"a": a})["y"], a + b)


def test_const_converts_a_file_without_changing_its_values(tools):
    model, path = "input %a: i32[2] input %b: i32[2] %y = add(%a, %b) output %y", tools.path(".npy")
    np.save(path, np.int64([1, 2]))
    binary = tools.compile(model, "--const", f"b={path}")
    assert tools.run(binary, {"a": np.int32([10, 20])})["y"].tolist() == [11, 22]
    np.save(path, [1, 2.5])
    error = tools.aclc(tools.save(model), "--const", f"b={path}", status=1).stderr
    assert "element 1 is 2.5, which does not fit i32" in error


def test_const_removes_a_branch_that_cannot_fit(tools):
    model = """
    input %x: f32[?]
    input %rate: i64[]
    %is_low = equal(%rate, 8000)
    %y = if(%is_low) then { %0 = add(%x, f32[2] 1) yield(%0) }
         else { %0 = add(%x, f32[4] 2) yield(%0) }
    output %y
    """
    flags = ["--const", "rate=16000", "--shape", "x=4"]
    assert "if(" not in tools.aclc(tools.save(model), "--emit", "ir", *flags).stdout
    y = tools.run(tools.compile(model, *flags), {"x": np.ones(4, np.float32)})["y"]
    assert y.tolist() == [3] * 4
    assert "not a value of type i64" in (
        tools.aclc(tools.save(model), "--const", "rate=0.5", status=1).stderr
    )


def test_state(tools):
    model = """
    input %gain: f32[]
    input %x: f32[1]
    input %total: f32[1]
    %0 = add(%total, %x)
    %next = identity(%0)
    %y = mul(%0, %gain)
    output %y
    output %next
    """
    binary = tools.compile(model, "--state", "next=total", "--const", "gain=10")
    y = tools.run(binary, {"x": np.float32([1, 2, 3])}, "--stream")["y"]
    assert y.ravel().tolist() == [10, 30, 60]


def test_cutting(tools):
    model = onnx_model(
        "g (float[3] x) => (float[3] y) { a = Neg(x) b = Relu(a) c = Add(b, b) y = Exp(c) }"
    )
    binary = tools.compile(model, "--input", "a", "--output", "c", "--output", "b")
    outputs = tools.run(binary, {"a": np.float32([1, -2, 3])})
    assert {name: array.tolist() for name, array in outputs.items()} == (
        {"c": [2, 0, 6], "b": [1, 0, 3]}
    )


def image_model(first, last):
    return f"""
    input %x: f32[{"batch,3,5,7" if first else "batch,5,7,3"}]
    input %table: f32[2,3,5,7]
    %0 = mul(%x, 0.5)
    %1 = transpose(%0) {{order={[0, 2, 3, 1] if first else [0, 1, 2, 3]}}}
    %2 = conv(%1, f32[11,3,3,3] random(1))
    %3 = transpose(%2) {{order={[0, 1, 2, 3] if last else [0, 3, 1, 2]}}}
    %y = sigmoid(%3)
    %other = neg(%table)
    output %y
    output %other
    """


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("source_is_nchw", [False, True])
def test_io_layout(tools, layout, source_is_nchw):
    model = image_model(source_is_nchw, not source_is_nchw)
    table = RANDOM.random((2, 3, 5, 7), np.float32)
    image = RANDOM.random((2, 5, 7, 3), np.float32)
    plain = tools.run(tools.compile(image_model(False, True)), {"x": image, "table": table})
    order = (0, 1, 2, 3) if layout == "nhwc" else (0, 3, 1, 2)
    binary = tools.compile(model, "--io-layout", layout)
    outputs = tools.run(binary, {"x": image.transpose(order), "table": table})
    assert relative_error(outputs["y"], plain["y"].transpose(order)) < 1e-5
    np.testing.assert_array_equal(outputs["other"], -table)
    text = tools.aclc(tools.save(model), "--emit", "ir", "--io-layout", layout).stdout
    assert text.count("transpose(") == (0 if layout == "nhwc" else 2)


# All is exact but the product, whose sum cancels: float arithmetic loses what doubles keep.
CANCELLING = """
input %x: f32[1,64]
%doubled = mul(%x, 2.0)
%side = neg(%x)
%both = concat(%doubled, %x) {axis=1}
%product = matmul(%both, f32[128,1] 0.1) from("dense", "MatMul")
%rectified = abs(%product)
%y = concat(%rectified, %rectified) {axis=1}
output %side
output %y
"""


def test_verify_names_the_first_tensor_that_departs(tools):
    x = RANDOM.random((1, 64), np.float32)
    model = tools.save(CANCELLING)
    assert "verified" in tools.aclc(model, "--verify", *tools.input_flags({"x": x})).stderr
    model.with_suffix(".bin").unlink()

    x[0, [0, 37]] = 1e9, -1e9
    flags = tools.input_flags({"x": x})
    stderr = tools.aclc(model, "--verify", *flags, status=1).stderr
    assert 'output "y" departs' in stderr
    assert 'node "dense" (MatMul): "product" is the first tensor that departs' in stderr
    assert not model.with_suffix(".bin").exists()
    tools.aclc(model, "--verify=1000", *flags)


def test_verify_feeds_an_input_that_only_the_source_reads(tools):
    model = tools.save("""input %x: f32[2,3] input %update: f32[2,3]
    %y = scatter_nd(%x, i64[2,1] [0, 1], %update) output %y""")
    assert "verified" in tools.aclc(model, "--verify").stderr


def test_verify_takes_equal_nans_and_infinities(tools):
    model = tools.save("input %x: f32[4] %y = log(%x) output %y")
    flags = tools.input_flags({"x": np.float32([-1, 0, np.inf, 3])})
    assert "verified" in tools.aclc(model, "--verify", *flags).stderr
