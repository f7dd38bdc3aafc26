"""aclc.compile, aclc.load and Model."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

DOUBLING = b'metadata "author" = "me" input %x: f32[n,3] %y = add(%x, %x) output %y'
SUMMING = b"""input %x: f32[1] input %h: f32[1] {hidden} %next = add(%h, %x)
    output %next as "sum" output %next {hidden} state "next" -> "h" """
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_compiles_to_a_file_and_loads_it(aclc, tmp_path):
    source, binary = tmp_path / "model.aclir", tmp_path / "model.bin"
    source.write_bytes(DOUBLING)
    aclc.compile(source, binary, dim={"n": 2})
    for model in (aclc.load(binary), aclc.load(binary.read_bytes(), interpret=True)):
        assert (model.inputs[0].name, model.inputs[0].shape) == ("x", (2, 3))
        assert model.metadata == {"author": "me"}
        np.testing.assert_array_equal(model.run(X)["y"], 2 * X, strict=True)


@pytest.mark.parametrize("bias", [[1, 2, 3], np.float32([[1, 2, 3]])])
def test_shapes_and_constants_are_python_values(aclc, bias):
    source = b"""input %x: f32[?,?] input %b: f32[1,3] input %on: bool[]
        %sum = add(%x, %b) %y = select(%on, %sum, %x) output %y"""
    model = aclc.compile(source, shape={"x": (None, 3)}, const={"b": bias, "on": True})
    np.testing.assert_array_equal(model.run(X)["y"], X + bias)


def test_results_belong_to_the_caller(aclc):
    model = aclc.compile(DOUBLING)
    first = model.run({"x": X})["y"]
    second = model.run({"x": -X[:1]})["y"]
    del model
    assert first.flags.writeable
    np.testing.assert_array_equal(first, 2 * X)
    np.testing.assert_array_equal(second, -2 * X[:1])


@pytest.mark.parametrize(
    "form", [np.asfortranarray(X), X.astype(">f4"), X.astype(np.float64), X.tolist()]
)
def test_takes_arrays_as_users_have_them(aclc, form):
    np.testing.assert_array_equal(aclc.compile(DOUBLING).run(form)["y"], 2 * X)


def test_an_omitted_input_goes_back_to_its_default(aclc):
    model = aclc.compile(b"input %a: i32[] input %b: i32[] = i32[] 5 %y = add(%a, %b) output %y")
    assert model.run({"a": 1, "b": 1})["y"] == 2
    assert model.run({"a": 1})["y"] == 6
    with pytest.raises(aclc.Error, match="cannot hold 4294967296"):
        model.run({"a": 2**32})
    with pytest.raises(aclc.Error, match=r"cannot hold 0\.5"):
        model.run({"a": 0.5})


def test_mistakes_raise_errors(aclc, tmp_path):
    model = aclc.compile(DOUBLING)
    for inputs, cause in [
        ({}, "has not been set"),
        ({"x": X, "xx": X}, 'no input "xx"'),
        ({"x": X.T}, r"must be f32\[\?,3\]"),
        ({"x": "text"}, "must be float32"),
        ({"x": X.astype(np.float64) * 1e300}, "cannot hold"),
    ]:
        with pytest.raises(aclc.Error, match=cause):
            model.run(inputs)
    with pytest.raises(aclc.Error, match="target"):
        aclc.compile(DOUBLING, targat="cpu")
    (tmp_path / "empty.bin").touch()
    with pytest.raises(aclc.Error, match=r"empty\.bin"):
        aclc.load(tmp_path / "empty.bin")


def test_state_is_kept_for_each_stream_and_pickled(aclc):
    model = aclc.compile(SUMMING)
    assert [model.run([1])["sum"][0] for _ in range(3)] == [1, 2, 3]
    saved = model.save_state()
    assert model.stream().run([1])["sum"] == 1
    assert pickle.loads(pickle.dumps(model)).run([1])["sum"] == 4
    model.reset_state()
    assert model.run([1])["sum"] == 1
    model.restore_state(saved)
    assert model.run([1])["sum"] == 4


def test_many_threads_share_a_model(aclc):
    model = aclc.compile(DOUBLING, threads=2)
    inputs = [np.full((1 + 997 * i, 3), i, np.float32) for i in range(64)]
    with ThreadPoolExecutor(8) as callers:
        for given, result in zip(inputs, callers.map(model.run, inputs), strict=True):
            np.testing.assert_array_equal(result["y"], 2 * given)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_survives_fork(aclc):
    model = aclc.compile(DOUBLING, threads=2)
    large = np.ones((200_000, 3), np.float32)
    model.run(large)
    child = os.fork()
    if child == 0:
        right = (model.run(large)["y"] == 2).all()
        del model
        os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_time_limit_ends_an_endless_loop(aclc):
    endless = b"input %x: f32[] %y = loop(_, _, %x) do (%i, %a) { %b = neg(%a) yield(true, %b) }"
    with pytest.raises(aclc.Error, match="time limit"):
        aclc.compile(endless + b" output %y", time_limit=0.01).run(1.0)
