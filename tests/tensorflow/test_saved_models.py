"""SavedModels of TensorFlow 1 and 2 and of Keras."""

import shutil

import numpy as np
import pytest

from tests.tensorflow.control_cases import first_style
from tests.tensorflow.graphs import assert_close, floats, i32, raw, tf, v1

X = floats(2, 3)
ROWS = tf.TensorSpec([None, 3], name="x")


class Network(tf.Module):
    def __init__(self):
        self.table = tf.Variable(floats(3, 3))
        # Their keys fill the index with shared prefixes, and their names are all the same.
        self.biases = [tf.Variable(floats(3), name="bias") for _ in range(40)]
        self.title = tf.Variable("never read")

    @tf.function
    def layer(self, x):
        return tf.matmul(x, self.table) + tf.add_n(self.biases)

    @tf.function(input_signature=[ROWS])
    def twice(self, x):
        y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, self.layer(y)), (0, x))[1]
        return {"y": y, "same": x}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def look_up(self, ids):
        shape = raw.VariableShape(input=self.table.handle)
        return {
            "rows": tf.gather(self.table, ids),
            "cells": self.table.gather_nd([ids]),
            "shape": shape,
        }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    network, folder = Network(), tmp_path_factory.mktemp("saved") / "model"
    small_shards = tf.train.experimental.MaxShardSizePolicy(200)  # it slices variables
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=small_shards)
    tf.saved_model.save(network, folder, {"twice": network.twice, "ids": network.look_up}, options)
    return network, folder


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    assert_close([got[key] for key in expected], expected.values(), 1e-4)


def test_signatures(tools, saved):
    network, folder = saved
    assert len(list(folder.glob("variables/*.data-*"))) > 1
    assert_same(
        tools.run(tools.compile(folder, "--signature", "twice"), {"x": X}), network.twice(X)
    )
    binary = tools.compile(folder / "saved_model.pb", "--signature", "ids")
    assert_same(tools.run(binary, {"ids": i32([2, 0])}), network.look_up([2, 0]))
    binary = tools.compile(folder, "--signature", "twice", "--output", "same")
    assert_same(tools.run(binary, {"x": X}), {"same": X})
    assert "choose one with --signature" in tools.aclc(folder, "--check", status=1).stderr
    assert 'no signature "x"' in tools.aclc(folder, "--signature", "x", status=1).stderr


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    "files, damage, message",
    [
        ("variables/*.data-*", flip_bit, "checksum does not match"),
        ("variables/*.data-*", halve, "is truncated"),
        ("variables/*.data-*", lambda path: path.unlink(), "cannot read"),
        ("variables/*.index", flip_bit, "is damaged"),
        ("variables/*.index", halve, "is damaged"),
        ("variables", shutil.rmtree, "variables.index"),
        ("saved_model.pb", halve, "truncated"),
        ("saved_model.pb", lambda path: path.unlink(), "not a SavedModel"),
    ],
)
def test_damage(tools, saved, files, damage, message):
    folder = shutil.copytree(saved[1], tools.path(""))
    for path in list(folder.glob(files)):
        damage(path)
    assert message in tools.aclc(folder, "--check", "--signature", "twice", status=1).stderr


def streamed(tools, folder, chunks):
    """The model takes one number a run."""
    flags = "--stream", "--chunk", 1
    return tools.run(tools.compile(folder), {"x": np.float32(chunks)}, *flags)["y"].ravel()


def test_assigned_variables_are_state(tools):
    module = tf.Module()
    module.total, module.last, module.gain = (
        tf.Variable([5.0]),
        tf.Variable([0.0]),
        tf.Variable(2.0),
    )

    @tf.function(input_signature=[tf.TensorSpec([1], name="x")])
    def step(x):
        y = module.total * module.gain + module.last
        module.total.assign_add(x)
        module.total.assign_sub([1.0])
        tf.function(module.last.assign)(x)
        return {"y": y + module.total}

    folder = tools.path("")
    tf.saved_model.save(module, folder, step)
    assert_close(
        [streamed(tools, folder, [1, 4, 9])], [np.ravel([step([x])["y"] for x in (1.0, 4.0, 9.0)])]
    )


def test_assignment_in_a_loop_is_refused(tools):
    module = tf.Module()
    module.total = tf.Variable(0.0)

    @tf.function(input_signature=[ROWS])
    def run(x):
        tf.while_loop(lambda y: y < x[0, 0], lambda _: (module.total.assign_add(1.0),), (0.0,))
        return x

    tf.saved_model.save(module, tools.folder / "model", run)
    assert "inside a loop" in tools.aclc(tools.folder / "model", status=1).stderr


@first_style()
def control_flow(x, gain):
    """Its Enter and Switch nodes pass references."""
    y = tf.while_loop(lambda y: y[0] < 20, lambda y: (y * gain._ref(),), (x,))[0]
    return tf.cond(x[0] > 2, lambda: y + gain._ref(), lambda: y)


def test_first_version(tools):
    """Its variables are references, and its graph holds the training too."""
    folder = tools.path("")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1])
        gain, total, count, last = (
            v1.Variable([k], use_resource=False) for k in (2.0, 3.0, 9.0, 0.0)
        )
        updates = v1.assign_sub(count, [1.0]) * 2, v1.assign(last, x)
        with tf.control_dependencies(updates):
            y = tf.add(v1.assign_add(total, x) * gain, tf.identity(count._ref()))
        y += control_flow(x, gain)
        v1.train.AdamOptimizer().minimize(x * gain, var_list=[gain])
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
        expected = np.ravel([session.run(y, {x: [number]}) for number in (1, 4, 9)])
    assert_close([streamed(tools, folder, [1, 4, 9])], [expected])


def test_partitioned_variable(tools):
    folder = tools.path("")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2, 3])
        parts = v1.fixed_size_partitioner(3, axis=1)
        y = x @ v1.get_variable("table", [3, 30000], partitioner=parts)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
        assert_same(tools.run(tools.compile(folder), {"x": X}), {"y": session.run(y, {x: X})})


def test_keras_recurrent_layers_are_fused(tools):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((None, 3), name="x"),
            layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
            layers.LayerNormalization(),
            layers.GRU(5, return_sequences=True),
            layers.Dropout(0.5),
            layers.LSTM(6),
            layers.Dense(2, "gelu"),
        ]
    )
    folder, x = tools.path(""), floats(2, 7, 3)
    model.export(folder, verbose=False)
    assert_close(tools.run(tools.compile(folder), {"x": x}).values(), [model(x)], 1e-4)
    text = tools.aclc(folder, "--emit", "ir").stdout
    assert "loop(" not in text
    assert " lstm(" in text and " gru(" in text and " normalize(" in text
    assert "erf(" not in text


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
def test_keras_masks_are_fused(tools):
    layers = tf.keras.layers
    words, start = layers.Input((None,), dtype="int32", name="x"), layers.Input((5,), name="start")
    y = layers.Embedding(9, 3, mask_zero=True)(words)
    outputs = {
        "both": layers.Bidirectional(layers.LSTM(4, return_sequences=True))(y),
        "started": layers.GRU(5, return_sequences=True)(y, initial_state=start),
        "last": layers.LSTM(6)(y),
    }
    model = tf.keras.Model({"x": words, "start": start}, outputs)
    x = np.array([[0, 0, 3, 0, 8], [1, 2, 5, 0, 0], [0, 0, 0, 0, 0]], np.int32)
    folder, inputs = tools.path(""), {"x": x, "start": floats(3, 5)}
    model.export(folder, verbose=False)
    results, expected = tools.run(tools.compile(folder), inputs), model(inputs)
    assert_close([results[name] for name in expected], expected.values(), 1e-4)
    assert "loop(" not in tools.aclc(folder, "--emit", "ir").stdout
