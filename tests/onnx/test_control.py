"""Branches, loops, sequences and the model's own functions."""

import numpy as np
import pytest

from tests.onnx.batch import Refused
from tests.onnx.models import assert_agrees, floats, parse


@pytest.mark.parametrize("condition", [False, True])
def test_branches_of_different_rank_before_a_convolution(batch, condition):
    model = parse("""(bool c, float[1, 2, 7] x, float[3, 2, 2] w) => (float[] y, float[] z) {
        z = If(c) <then_branch = a () => (float[] x) {},
                   else_branch = b () => (float[] flat) { flat = Flatten(x) }>
        y = If(c) <then_branch = a () => (float[] r) { r = Conv(z, w) },
                   else_branch = b () => (float[] r) { r = Softmax(z) }>
    }""")
    x, weights = floats(1, 2, 7), floats(3, 2, 2)
    convolved = sum(weights[:, :, k] @ x[:, :, k : k + 6] for k in range(2))
    expected = (
        [convolved, x]
        if condition
        else [np.exp(x.reshape(1, 14)) / np.exp(x).sum(), x.reshape(1, 14)]
    )
    assert_agrees(batch, model, [np.array(condition), x, weights], expected)


def test_branch_that_the_shapes_rule_out_is_not_checked(batch):
    model = parse("""(float[2, 3] x) => (float[] y) <int64[1] one = {1}> {
        columns = Shape<start = 1>(x)
        c = Equal(columns, one)
        y = If(c) <then_branch = a () => (float[] r) { r = Squeeze(x, one) },
                   else_branch = b () => (float[] r) { r = Neg(x) }>
    }""")
    x = floats(2, 3)
    assert_agrees(batch, model, [x], [-x])


def test_branch_that_a_pinned_shape_does_not_fit_fails_only_when_taken(tools):
    model = parse("""(bool c, float[2, n] x) => (float[] y) <int64[1] one = {1}> {
        y = If(c) <then_branch = a () => (float[] r) { r = Squeeze(x, one) },
                   else_branch = b () => (float[] r) { r = Neg(x) }>
    }""")
    x = floats(2, 3)
    binary = tools.compile(model, "--dim", "n=3")
    np.testing.assert_array_equal(tools.run(binary, {"c": np.False_, "x": x})["y"], -x)
    taken = tools.aclrun(binary, *tools.input_flags({"c": np.True_, "x": x}), status=1)
    assert 'node "y" (If): took a branch that does not fit' in taken.stderr
    pinned = tools.aclc(tools.save(model), "--check", "--dim", "n=3", "--const", "c=1", status=1)
    assert "cannot squeeze" in pinned.stderr


@pytest.mark.parametrize("count", [0, 1, 4, 100])
def test_loop_whose_state_grows(batch, count):
    model = parse("""(int64 n, float[1, 3] x) => (float[] y, int64[] sizes)
        <bool go = {1}, int64 limit = {12}> {
        y, sizes = Loop(n, go, x) <body = b (int64 i, bool c, float[?, 3] s)
                => (bool more, float[?, 3] next, int64 size) {
            size = Size(s)
            more = Less(size, limit)
            scaled = Relu(x)
            next = Concat<axis = 0>(s, scaled)
        }>
    }""")
    assert_agrees(batch, model, [np.array(count), floats(1, 3)])


def test_loop_whose_state_changes_rank(batch):
    model = parse("""(int64 n, float[2] x) => (float[] y) <int64[1] zero = {0}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] s) => (bool c, float[] next) {
            next = Unsqueeze(s, zero)
        }>
    }""")
    x = floats(2)
    assert_agrees(batch, model, [np.array(3), x], [x.reshape(1, 1, 1, 2)])


def test_scan_along_other_axes_and_backwards(batch):
    model = parse("""(float[2] s, float[2, 5] a, float[5, 2] b)
        => (float[] t, float[] y, float[] z) {
        t, y, z = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1, 0],
            scan_output_directions = [0, 1],
            body = g (float[2] p, float[2] u, float[2] v) => (float[2] q, float[2] m, float[2] w) {
                m = Mul(p, u)
                q = Add(m, v)
                w = Neg(q)
            }>
    }""")
    assert_agrees(batch, model, [floats(2), floats(2, 5), floats(5, 2)])


def test_batched_scan_with_lengths(batch):
    graph = """(int64[3] n, float[3, 2] s, float[3, 5, 2] a, float[3, 5, 2] b)
        => (float[] t, float[] y) {
        t, y = Scan(n, s, a, b) <num_scan_inputs = 2, directions = [1, 0],
            body = g (float[2] p, float[2] u, float[2] v) => (float[2] q, float[2] m) {
                m = Mul(p, u)
                q = Add(m, v)
            }>
    }"""
    inputs = [np.array([3, 5, 1]), floats(3, 2), floats(3, 5, 2), floats(3, 5, 2)]
    assert_agrees(batch, parse(graph, opset=8), inputs)


def test_sequences(batch):
    model = parse("""(float[4, 3] x) => (float[] y, int64 n)
        <int64 first = {0}, int64 last = {-1}> {
        rows = SplitToSequence<keepdims = 0>(x)
        scale = SequenceAt(rows, last)
        scaled = SequenceMap(rows, scale) <body = b (float[3] r, float[3] k) => (float[3] p) {
            p = Mul(r, k)
        }>
        n = SequenceLength(scaled)
        empty = SequenceEmpty()
        reversed = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[3]) s)
                => (bool d, seq(float[3]) t) {
            d = Identity(c)
            item = SequenceAt(scaled, i)
            t = SequenceInsert(s, item, first)
        }>
        shorter = SequenceErase(reversed)
        held = Optional(shorter)
        again = OptionalGetElement(held)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(again)
    }""")
    x = floats(4, 3)
    assert_agrees(batch, model, [x], [(x * x[-1])[:0:-1].T, np.array(4)])


def test_sequence_as_an_output_is_refused(batch):
    model = parse("(float[4, 3] x) => (seq(float[]) y) { y = SplitToSequence(x) }")
    with pytest.raises(Refused, match=r'output "y".*tensor'):
        batch.run(model, [floats(4, 3)])


def function(text, opset=18, extra=""):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]{extra}> {text}'


def test_functions_with_defaults_references_and_absent_inputs(batch):
    functions = function("""Inner <slope> (a, low) => (b) {
        t = LeakyRelu<alpha: float = @slope>(a)
        b = Clip(t, low)
    }""") + function("""Outer <steep: float = 0.5, k: tensor = float[2] {1, 2}> (a, low) => (b) {
        t = local.Inner<slope: float = @steep>(a, low)
        scale = Constant<value: tensor = @k>()
        b = Mul(t, scale)
    }""")
    graph = """(float[3, 2] x) => (float[] y, float[] z, float[] t) <float low = {-0.25}> {
        y = local.Outer(x)
        z = local.Outer<steep = 2.0>(x, low)
        t = local.Inner(x)
    }"""
    x = floats(3, 2) - 1
    leaky = [np.where(x < 0, np.float32(slope) * x, x) for slope in (0.5, 2, 0.01)]
    scale = np.float32([1, 2])
    expected = [leaky[0] * scale, np.maximum(leaky[1], -0.25) * scale, leaky[2]]
    assert_agrees(batch, parse(graph, functions=functions), [x], expected)


def test_function_overloads(batch):
    functions = function("F (a) => (b) { b = Neg(a) }")
    functions += function("F (a) => (b) { b = Abs(a) }", extra=', overload: "other"')
    graph = "(float[5] x) => (float[] y, float[] z) { y = local.F(x) z = local.F:other(x) }"
    x = floats(5)
    assert_agrees(batch, parse(graph, functions=functions), [x], [-x, np.abs(x)])


CALL = "(float[5] x) => (float[] y) { y = local.F0(x) }"


def test_recursive_function(batch):
    functions = "".join(function(f"F{i} (a) => (b) {{ b = local.F{1 - i}(a) }}") for i in range(2))
    with pytest.raises(Refused, match="calls itself"):
        batch.run(parse(CALL, functions=functions))


def test_functions_that_double_at_every_level(batch):
    level = "F{0} (a) => (b) {{ t = local.F{1}(a) b = local.F{1}(t) }}"
    functions = "".join(function(level.format(i, i + 1)) for i in range(50))
    with pytest.raises(Refused, match="expand far beyond"):
        batch.run(parse(CALL, functions=functions + function("F50 (a) => (b) { b = Identity(a) }")))
