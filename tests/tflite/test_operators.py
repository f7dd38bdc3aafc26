"""Each operator against LiteRT's reference kernels."""

from pathlib import Path

import numpy as np
import pytest

from harness import assert_operator_table, execute, find_program
from tests.tflite.cases import CASES, INT32, SAME, VALID, conv_options
from tests.tflite.models import Model, Reference, check, const, floats, result, save, single, table


def imported():
    return sorted(execute([find_program("tflite_operators")]).stdout.split())


def test_page_is_current():
    """ACLC_UPDATE_EXPECTED=1 rewrites the list."""
    listed = "| kind | operators |\n| --- | --- |\n" + "".join(
        f"| {kind} | {', '.join(name for name in imported() if name.isupper() == builtin)} |\n"
        for kind, builtin in [("builtin", True), ("custom", False)]
    )
    assert_operator_table("TFLite", listed)


def test_every_operator_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    generated = {case.name for case in CASES}
    assert [name for name in imported() if name not in generated and f'"{name}"' not in tests] == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator(batch, case):
    # The reference kernel of this one stops a channel short; the one that users get does not.
    reference = Reference(case.model, ordinary=case.name == "LOCAL_RESPONSE_NORMALIZATION")
    check(batch, case.model, reference.run(case.model.main.feeds), case.steps)


@pytest.mark.parametrize(("padding", "size"), [(1, (10, 21)), (1, (9, 19)), (2, (11, 22))])
def test_mediapipe_transposed_convolution(batch, padding, size):
    """Of LiteRT, only the XNNPACK delegate has it."""
    inputs = [floats(2, 5, 7, 3), const(floats(5, 3, 4, 3)), const(floats(5))]
    options = np.array([padding, 3, 2], "<i4").tobytes()
    model = single("Convolution2DTransposeBias", inputs, [result()], options)
    model.main.table.tensors[model.main.table.outputs[0]].shape = [2, *size, 5]
    check(batch, model, Reference(model, delegated=True).run(model.main.feeds))


def test_nearest_cells_follow_single_precision(batch):
    """26 / 22 rounds down in f32, so cell 11 comes from cell 12 and not 13."""
    for centres, sizes in [(False, (26, 22)), (False, (14, 46)), (True, (2, 41))]:
        options = table("ResizeNearestNeighborOptions", halfPixelCenters=centres)
        x = floats(1, sizes[0], sizes[0], 1)
        model = single("RESIZE_NEAREST_NEIGHBOR", [x, const([sizes[1]] * 2)], None, options)
        np.testing.assert_array_equal(
            batch.run(bytes(model), [x]).outputs[0], Reference(model).run([x])[0]
        )


def is_dilated(tools, model):
    return "transpose" not in tools.aclc(save(tools, model), "--emit", "ir", "-o", "-").stdout


@pytest.mark.parametrize(
    ("padding", "crops", "fused"),
    [(VALID, [[0, 1], [0, 0]], True), (VALID, [[3, 1], [0, 4]], True), (SAME, [[0, 0]] * 2, False)],
)
def test_blocks_around_a_convolution_dilate_it(batch, tools, padding, crops, fused):
    graph = Model().main
    blocks = const([2, 3])
    x = graph.op("SPACE_TO_BATCH_ND", [floats(2, 9, 10, 3), blocks, const([[2, 3], [3, 2]])])
    inputs = [x, const(floats(5, 3, 3, 3)), const(floats(5))]
    x = graph.op(
        "CONV_2D", inputs, None, conv_options("Conv2D", padding, fusedActivationFunction=1)
    )
    model = graph.give(graph.op("BATCH_TO_SPACE_ND", [x, blocks, const(crops)]))
    check(batch, model)
    assert is_dilated(tools, model) == fused


def test_blocks_dilate_a_convolution_along_one_axis(batch, tools):
    graph = Model().main
    x = graph.op("SPACE_TO_BATCH_ND", [floats(2, 11, 3), const([4]), const([[8, 1]])])
    x = graph.op("EXPAND_DIMS", [x, const(-3)])
    inputs = [x, const(floats(5, 1, 3, 3)), const(floats(5))]
    x = graph.op("CONV_2D", inputs, None, conv_options("Conv2D", VALID))
    x = graph.op(
        "SQUEEZE", [x], [result(shape=(8, 3, 5))], table("SqueezeOptions", squeezeDims=[-3])
    )
    model = graph.give(graph.op("BATCH_TO_SPACE_ND", [x, const([4]), const([[0, 1]])]))
    check(batch, model)
    assert is_dilated(tools, model)


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("RANDOM_UNIFORM", 0.5, 12**-0.5), ("RANDOM_STANDARD_NORMAL", 0, 1)],
)
def test_random_numbers_have_their_distribution(batch, name, mean, deviation):
    model = single(name, [const([100, 200])], None, table("RandomOptions", seed=3))
    (drawn,) = batch.run(bytes(model)).outputs
    assert drawn.shape == (100, 200)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=0.03)


def test_multinomial_draws_by_the_logits(batch):
    chances = np.array([[0.1, 0.6, 0.3], [0.8, 0.15, 0.05]], np.float32)
    model = single("MULTINOMIAL", [np.log(chances), const(10000)], [INT32], table("RandomOptions"))
    (drawn,) = batch.run(bytes(model), model.main.feeds).outputs
    np.testing.assert_allclose([np.bincount(row) / 10000 for row in drawn], chances, atol=0.02)
