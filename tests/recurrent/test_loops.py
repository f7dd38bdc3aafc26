"""fuse-lstm on cells inside loops."""

import numpy as np
import pytest

from harness import assert_same_outputs
from recurrent.cells import Gru, Lstm, Rnn, Spelling, Text
from recurrent.test_unrolled import CELLS, DEPTH, WIDTH, state_inputs

INDEX = "i32[] {}".format


def listed(states):
    return ", ".join(value for state in states for value in state)


def counted(text, cells, x, states, count, position=lambda i: i):
    """As ONNX's Scan: gives the final states, then the last layer's outputs."""
    carried = [[text.name() for _ in state] for state in states]
    results = [text.name() for _ in range(sum(map(len, states)) + 1)]
    text.lines.append(f"{', '.join(results)} = loop({count}, _, {listed(states)})")
    text.lines.append(f"do (%i, {listed(carried)}) {{")
    h = text("gather", x, position("%i"))
    for layer, cell in enumerate(cells):
        carried[layer] = cell.step(h, carried[layer])
        h = carried[layer][0]
    text.lines.append(f"yield(true, {listed(carried)}, {h}) }}")
    return results


def length_of(text, x):
    return text("gather", text("shape", x), 0)


def assert_no_loop(ops, count=1):
    assert ops["lstm"] + ops["gru"] + ops["rnn"] == ops["matmul"] == count, ops
    assert not any(op == "loop" or op.startswith("list") for op in ops), ops


@pytest.mark.parametrize("kind, spelling", [*CELLS, (Rnn, Spelling("paired"))])
def test_spellings(fused, kind, spelling):
    text = Text()
    cell = kind(text, spelling, DEPTH, WIDTH)
    x = text.input("x", "t", "n", DEPTH)
    text.output(*counted(text, [cell], x, [state_inputs(text, cell, "n")], length_of(text, x)))
    ops = fused(text, t=5, n=2)
    assert_no_loop(ops)
    assert not ops["range"]


@pytest.mark.parametrize(
    "name, layers",
    [
        ("dtln_hybrid", 2),
        ("kws_basic_lstm", 1),
        ("kws_gru", 1),
        ("kws_peephole_lstm", 1),
        ("ocr_hybrid", 4),
        ("unrolled_lstm", 1),
    ],
)
def test_trained_models(tools, corpus, name, layers):
    (model,) = (corpus / name).glob("model*")
    result = tools.aclc(model, "--dump-ir=fuse-lstm", "-o", tools.path(".bin"))
    text = result.stdout + result.stderr
    assert text.count(" = lstm(") + text.count(" = gru(") == layers
    assert " = loop(" not in text


def test_two_layers_in_one_loop(fused):
    text = Text()
    cells = [kind(text, Spelling(), WIDTH, WIDTH) for kind in (Lstm, Gru)]
    states = [state_inputs(text, cell, 1) for cell in cells]
    text.output(*counted(text, cells, text.input("x", 4, 1, WIDTH), states, 4))
    assert_no_loop(fused(text), count=2)


@pytest.mark.parametrize("count", [0, 3, 5])
def test_any_count_and_position(fused, count):
    text = Text()
    cell = Lstm(text, Spelling(), DEPTH, WIDTH)
    text.lines.append("input %count: i64[]")
    x, states = text.input("x", 5, 2, DEPTH), [state_inputs(text, cell, 2)]
    text.output(*counted(text, [cell], x, states, "%count", lambda i: text("sub", 4, i)))
    assert_no_loop(fused(text, {"count": np.int64(count)}))


def append_to_list(text, outputs, h):
    return text("list_insert", outputs, h)


def put_in_list(text, outputs, h):
    return text("list_put", outputs, "%time", h)


def keep_last(text, outputs, h):
    return text("list_put", outputs, 0, h)


def scatter(text, outputs, h):
    return text("scatter_nd", outputs, text("reshape", "%time", [1]), h)


def splice(text, outputs, h):
    """As TFLite's converter writes it, with sizes of -1 for all that remains."""
    sizes = text("concat", text("reshape", "%time", [1]), "i32[2] -1")
    size = text("slice", text("cast", sizes, attributes="to=i64"), [0], [1])
    before = text("slice", outputs, [0], text("select", text("less", size, 0), [2**62], size))
    after = text("slice", outputs, text("reshape", "%next", [1]), [2**62])
    return text("concat", before, text("unsqueeze", h, [0]), after)


@pytest.mark.parametrize("write", [append_to_list, put_in_list, keep_last, scatter, splice])
@pytest.mark.parametrize("steps, room", [(5, 5), ("t", 7)])
def test_while_loops(fused, write, steps, room):
    text = Text()
    cell = Lstm(text, Spelling("paired"), DEPTH, WIDTH)
    x, (h, c) = text.input("x", steps, 2, DEPTH), state_inputs(text, cell, 2)
    items = text("list_unstack", x)
    limit = text("cast", length_of(text, x), attributes="to=i32")
    in_list = write in (append_to_list, put_in_list, keep_last)
    empty = text.input("y", room, 2, WIDTH)
    if in_list:
        empty = text("list", attributes="dtype=f32")
    starts = text("less", INDEX(0), limit)
    text.lines.append(f"%end, %h, %c, %all = loop(_, {starts}, {INDEX(0)}, {h}, {c}, {empty})")
    text.lines.append(f"do (%i, %time, %h0, %c0, %so_far) {{ %next = add(%time, {INDEX(1)})")
    h, c = cell.step(text("list_get", items, "%time"), ["%h0", "%c0"])
    written, goes_on = write(text, "%so_far", h), text("less", "%next", limit)
    text.lines.append(f"yield({goes_on}, %next, {h}, {c}, {written}) }}")
    text.output("%end", "%h", "%c", text("list_stack", "%all") if in_list else "%all")
    assert_no_loop(fused(text, t=4))


@pytest.mark.parametrize(
    "x, next_h, next_c",
    [
        ("%h0", "{h}", "{c}"),  # the input is the last output
        ("%x0", "{c}", "{h}"),  # the states change places
        ("%x0", "%half", "{c}"),  # the state is changed between steps
    ],
)
def test_loops_that_must_stay(fused, x, next_h, next_c):
    text = Text()
    cell = Lstm(text, Spelling("paired"), WIDTH, WIDTH)
    text.input("x", 3, 2, WIDTH)
    text.lines.append(f"%h, %c = loop(3, _, {', '.join(state_inputs(text, cell, 2))})")
    text.lines.append("do (%i, %h0, %c0) { %x0 = gather(%x, %i)")
    h, c = cell.step(x, ["%h0", "%c0"])
    text.lines.append(f"%half = mul({h}, 0.5)")
    text.lines.append(f"yield(true, {next_h}, {next_c})".format(h=h, c=c) + "}")
    text.output("%h", "%c")
    assert fused(text)["loop"] == 1


@pytest.mark.parametrize(
    "test, padding, loops",
    [("less_equal", 0.0, 0), ("not less", 0.0, 0), ("less_equal", 1.0, 1), ("less", 0.0, 1)],
)
def test_sequences_of_several_lengths(fused, test, padding, loops):
    text = Text()
    cells = [kind(text, Spelling(), WIDTH, WIDTH) for kind in (Lstm, Gru)]
    text.input("x", 5, 4, WIDTH)
    text.lines.append("input %lengths: i64[4]")
    initial = listed(state_inputs(text, cell, 4) for cell in cells)
    text.lines.append(f"%h, %c, %g, %y = loop(5, _, {initial}) do (%i, %h0, %c0, %g0) {{")
    first = cells[0].step(text("gather", "%x", "%i"), ["%h0", "%c0"])
    (last,) = cells[1].step(first[0], ["%g0"])
    if test == "not less":
        ended = text("not", text("less", "%i", "%lengths"))
    else:
        ended = text(test, "%lengths", "%i")
    ended = text("unsqueeze", ended, [1])
    pairs = zip(["%h0", "%c0", "%g0", padding], [*first, last, last], strict=True)
    chosen = [text("select", ended, old, new) for old, new in pairs]
    text.lines.append(f"yield(true, {', '.join(chosen)}) }}")
    text.output("%h", "%c", "%g", "%y")
    assert fused(text, {"lengths": np.array([3, 0, 9, 5])})["loop"] == loops


@pytest.mark.parametrize("steps, batch", [(5, 1), (5, 4), (0, 4)])
@pytest.mark.parametrize("start", ["zeros", "inputs"])
@pytest.mark.parametrize("masked_output", ["last", "state", "zero", "tiled last"])
@pytest.mark.parametrize("kind", [Lstm, Gru])
def test_masks(fused, kind, masked_output, start, steps, batch):
    """As Keras writes them: the last output is carried beside the state."""
    text, rows = Text(), "n" if batch > 1 and steps else batch
    cell = kind(text, Spelling("paired"), DEPTH, WIDTH)
    x = text.input("x", "t", rows, DEPTH)
    text.lines.append(f"input %mask: bool[t,{rows},1]")
    initial = [text.input("y0", rows, WIDTH), *state_inputs(text, cell, rows)]
    if start == "zeros":
        initial = [text("broadcast", 0.0, text("shape", value)) for value in initial]
    carried = [text.name() for _ in initial]
    results = [text.name() for _ in range(len(initial) + 1)]
    text.lines.append(f"{listed([results])} = loop({length_of(text, x)}, _, {listed([initial])})")
    text.lines.append(f"do (%i, {listed([carried])}) {{")
    new = cell.step(text("gather", x, "%i"), carried[1:])
    mask = text("gather", "%mask", "%i")
    mask = text("tile", mask, [1, WIDTH]) if "tiled" in masked_output else mask
    chosen = [text("select", mask, *pair) for pair in zip([new[0], *new], carried, strict=True)]
    shown = {"state": chosen[1], "zero": text("select", mask, new[0], 0.0)}
    text.lines.append(f"yield(true, {listed([chosen])}, {shown.get(masked_output, chosen[0])}) }}")
    text.output(*results)
    pattern = np.array([[0, 1, 0, 1, 0], [1, 1, 1, 0, 0], [0, 0, 0, 0, 0], [1, 0, 0, 1, 1]], bool)
    given = {"mask": np.ascontiguousarray(pattern[:batch, :steps].T[..., None])}
    assert_no_loop(fused(text, given, t=steps, n=batch))


@pytest.mark.parametrize("batch", [1, 7])
def test_w8_narrows_the_projection(tools, batch):
    cells, outputs, text = 256, 40, Text()
    operands = [text.input("gates", 3, batch, 2 * 4 * cells), text.weights(2, 4 * cells, outputs)]
    operands += ["_"] * 6 + [text.weights(2, outputs, cells)]
    attributes = "direction=both, gate=sigmoid, candidate=tanh, output=tanh, projection_clip=0.5"
    text.output(text.node("lstm", *operands, attributes=attributes, count=3)[0])
    model = tools.save(str(text))
    wide, narrow = (tools.compile(model, "--precision", name) for name in ("fp32", "w8"))
    saved = wide.stat().st_size - narrow.stat().st_size
    assert saved > 3 * 2 * 4 * cells * outputs  # more than the recurrent matrices could save
    inputs = {"gates": np.random.default_rng(1).normal(size=(3, batch, 2048)).astype(np.float32)}
    interpreted = tools.run(narrow, inputs, "--interp")
    assert_same_outputs(tools.run(narrow, inputs), interpreted, 1e-5)
    assert_same_outputs(interpreted, tools.run(wide, inputs), 3e-2)


@pytest.mark.parametrize("shape", [(2, 37, 9), (5, 61, 33), (3, 4, 5, 9)])
@pytest.mark.parametrize("weights", ["constant", "input"])
def test_input_half_of_a_batch_major_sequence(fused, shape, weights):
    """Its steps lie apart once the batch is transposed away, and are multiplied together."""
    text = Text()
    order = [1, 0, *range(2, len(shape))]
    x = text("transpose", text.input("x", *shape), attributes=f"order={order}")
    size = (shape[-1], 40)
    matrix = text.weights(*size) if weights == "constant" else text.input("w", *size)
    text.output(text("matmul", x, matrix, text.weights(40)))
    assert fused(text)["matmul"] == 1
