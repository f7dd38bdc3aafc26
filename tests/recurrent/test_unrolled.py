"""fuse-lstm on cells that are written out step by step."""

import pytest

from recurrent.cells import Gru, Lstm, Spelling, Text

STEPS, DEPTH, WIDTH = 5, 3, 7

LSTMS = {
    "tensorflow": Spelling(forget_bias="1.0"),
    "pytorch": Spelling("paired", "ifco", fused_bias=True, transposed=True),
    "old keras": Spelling("separate", gate="hard_sigmoid"),
    "slices": Spelling("paired", "iofc", cut="slice"),
    "peepholes": Spelling(peepholes=True, forget_bias="1.0", cell_clip=0.4),
    "projection": Spelling(peepholes=True, projection=4, projection_clip=0.3),
    "square projection": Spelling("paired", projection=WIDTH, fused_bias=True),
    "derived input": Spelling("separate", derived="i", peepholes=True),
    "derived forget": Spelling(derived="f"),
    "plain norm": Spelling("separate", norm="plain", derived="i"),
    "affine norm": Spelling("paired", norm="affine", peepholes=True, projection=4),
    "written norm": Spelling(norm="written", forget_bias="1.0"),
}
GRUS = {
    "tensorflow": Spelling(),
    "textbook": Spelling("paired", cut="slice", blend="candidate"),
    "pytorch": Spelling(late_reset=True, blend="difference", transposed=True, fused_bias=True),
    "keras": Spelling(late_reset=True, gate="hard_sigmoid"),
}
CELLS = [pytest.param(Lstm, spelling, id=f"lstm, {name}") for name, spelling in LSTMS.items()] + [
    pytest.param(Gru, spelling, id=f"gru, {name}") for name, spelling in GRUS.items()
]


def unstack(text, batch, depth=DEPTH, steps=STEPS):
    """The steps of a batch-major input."""
    parts = text.node(
        "split", text.input("x", batch, steps, depth), attributes="axis=1", count=steps
    )
    return [text("squeeze", part, [1]) for part in parts]


def stack(text, values):
    return text("concat", *(text("unsqueeze", h, [1]) for h in values), attributes="axis=1")


def state_inputs(text, cell, batch):
    return [text.input(text.name()[1:], batch, width) for width in cell.state_widths()]


def run_steps(cell, xs, state):
    outputs = []
    for x in xs:
        state = cell.step(x, state)
        outputs.append(state[0])
    return outputs, state


def assert_one_node(ops, count=1):
    assert ops["lstm"] + ops["gru"] == ops["matmul"] == count, ops
    assert not ops.keys() & {"split", "concat", "sigmoid", "tanh", "fusion"}, ops


@pytest.mark.parametrize("batch", [1, 2, "n"])
@pytest.mark.parametrize("kind, spelling", CELLS)
def test_spellings_become_one_node(fused, kind, spelling, batch):
    text = Text(seed=len(str(spelling)) + ord(str(batch)))
    cell = kind(text, spelling, DEPTH, WIDTH)
    outputs, state = run_steps(cell, unstack(text, batch), state_inputs(text, cell, batch))
    text.output(stack(text, outputs), *state)
    assert_one_node(fused(text, n=3))


@pytest.mark.parametrize("kind, spelling", CELLS)
def test_one_streaming_step(fused, kind, spelling):
    text = Text()
    cell = kind(text, spelling, DEPTH, WIDTH)
    text.output(*cell.step(text.input("x", 1, DEPTH), state_inputs(text, cell, 1)))
    ops = fused(text)
    # In a lone step, a square projection looks like any later layer.
    ops["matmul"] -= spelling.projection == WIDTH
    assert_one_node(ops)


@pytest.mark.parametrize("matrices", ["merged", "paired", "separate"])
@pytest.mark.parametrize("start", ["f32[2,7] 0", "f32[2,7] random(1)", "shared input"])
def test_initial_states(fused, matrices, start):
    text = Text()
    state = [text.input("s", 2, WIDTH) if start == "shared input" else start] * 2
    cell = Lstm(text, Spelling(matrices), WIDTH, WIDTH)
    outputs, _ = run_steps(cell, unstack(text, 2, WIDTH), state)
    text.output(stack(text, outputs))
    ops = fused(text)
    assert ops["lstm"] == 1 and ops["matmul"] <= 1 + ("random" in start), ops


@pytest.mark.parametrize("batch", [2, "n"])
@pytest.mark.parametrize("kind, spelling", [CELLS[0], CELLS[1], *CELLS[-4:]])
def test_zero_states_that_folding_has_mixed_into_the_first_step(fused, kind, spelling, batch):
    text = Text()
    cell = kind(text, spelling, DEPTH, WIDTH)
    xs = unstack(text, batch)
    shape = text("concat", text("gather", text("shape", "%x"), [0]), [WIDTH])
    zeros = [text("broadcast", 0.0, shape) for _ in cell.state_widths()]
    text.output(stack(text, run_steps(cell, xs, zeros)[0]))
    assert_one_node(fused(text, n=3))


@pytest.mark.parametrize(
    "kind, spelling",
    [
        (Lstm, Spelling(quantized=True)),
        (Lstm, Spelling("separate", transposed=True, quantized=True)),
        (Gru, Spelling("paired", blend="candidate", quantized=True)),
    ],
)
def test_quantized_weights_stay_quantized(fused, kind, spelling):
    text = Text()
    cell = kind(text, spelling, DEPTH, WIDTH)
    text.output(*run_steps(cell, unstack(text, 2), state_inputs(text, cell, 2))[1])
    ops = fused(text)
    assert_one_node(ops)
    assert ops["dequantize"] == 2


def test_a_state_of_one_row_serves_a_batch(fused):
    text = Text()
    cell = Lstm(text, LSTMS["pytorch"], DEPTH, WIDTH)
    text.output(*run_steps(cell, unstack(text, "n"), state_inputs(text, cell, 1))[1])
    assert_one_node(fused(text, n=3))


@pytest.mark.parametrize("shape", [(), (1,), (WIDTH,), (1, WIDTH)])
def test_forget_bias_as_an_input(fused, shape):
    text = Text()
    cell = Lstm(text, Spelling(forget_bias=text.input("forget", *shape)), DEPTH, WIDTH)
    text.output(*run_steps(cell, unstack(text, 1), state_inputs(text, cell, 1))[1])
    ops = fused(text)
    assert ops["lstm"] == ops["matmul"] == 1, ops


def test_layers_that_alternate_in_time(fused):
    text = Text()
    kinds = [Lstm, Lstm, Gru]
    cells = [kind(text, Spelling("paired"), WIDTH, WIDTH) for kind in kinds]
    states = [state_inputs(text, cell, 2) for cell in cells]
    outputs = []
    for x in unstack(text, 2, WIDTH):
        for layer, cell in enumerate(cells):
            states[layer] = cell.step(x, states[layer])
            x = states[layer][0]
        outputs.append(x)
    text.output(stack(text, outputs), *states[0])
    assert_one_node(fused(text), count=3)


def test_steps_from_the_end(fused):
    text = Text()
    cell = Lstm(text, Spelling(), DEPTH, WIDTH)
    outputs, state = run_steps(cell, unstack(text, 2)[::-1], state_inputs(text, cell, 2))
    text.output(stack(text, outputs[::-1]), *state)
    assert_one_node(fused(text))


def test_a_step_with_other_weights_stays_apart(fused):
    text = Text()
    usual, other = (Lstm(text, Spelling(), DEPTH, WIDTH) for _ in range(2))
    state = state_inputs(text, usual, 2)
    for time, x in enumerate(unstack(text, 2)):
        state = (other if time == 2 else usual).step(x, state)
    text.output(*state)
    assert fused(text)["lstm"] == 3


def test_a_cell_state_that_is_read_ends_a_chain(fused):
    text = Text()
    cell = Lstm(text, Spelling(), DEPTH, WIDTH)
    xs = unstack(text, 2)
    middle = run_steps(cell, xs[:2], state_inputs(text, cell, 2))[1]
    text.output(*middle, *run_steps(cell, xs[2:], middle)[1])
    assert fused(text)["lstm"] == 2


def test_steps_that_feed_each_others_inputs_stay_apart(fused):
    text = Text()
    cells = [Lstm(text, Spelling(), WIDTH, WIDTH) for _ in range(2)]
    first, second = (state_inputs(text, cell, 1) for cell in cells)
    for _ in range(3):
        first, second = cells[0].step(second[0], first), cells[1].step(first[0], second)
    text.output(*first, *second)
    assert fused(text)["lstm"] == 6


def test_the_models_own_single_steps_join(fused):
    text = Text()
    w, r = text.weights(DEPTH, 4 * WIDTH), text.weights(1, 4 * WIDTH, WIDTH)
    h = c = "_"
    for x in text.node("split", text.input("x", STEPS, 2, DEPTH), count=STEPS):
        functions = "gate=sigmoid, candidate=tanh, output=tanh"
        _, h, c = text.node(
            "lstm", text("matmul", x, w), r, "_", h, c, attributes=functions, count=3
        )
    text.output(h, c)
    assert_one_node(fused(text))


def test_long_sequences(tools):
    text = Text()
    cell = Lstm(text, LSTMS["tensorflow"], DEPTH, WIDTH)
    outputs, _ = run_steps(cell, unstack(text, 1, steps=1600), state_inputs(text, cell, 1))
    text.output(stack(text, outputs))
    result = tools.aclc(tools.save(str(text)), "--emit", "ir", "-o", "-").stdout
    assert result.count(" = lstm(") == result.count(" = matmul(") == 1
    assert "split" not in result and "concat" not in result
