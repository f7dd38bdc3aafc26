"""aclc in ONNX Runtime's place, and as an onnx.backend."""

import importlib
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from harness import BUILD, execute

TEXT = """<ir_version: 8, opset_import: ["" : 17], metadata_props: ["character": "abc"]>
    g (float[batch, 3] x, int64[] unused, float[3] b) => (float[batch, 3] y, bool[batch, 3] z)
    <float[3] b = {1, 2, 3}> { y = Add(x, b)  z = Less(x, b) }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"x": X, "unused": np.array(0)}


@pytest.fixture
def model_path(tmp_path):
    onnx.save(onnx.parser.parse_model(TEXT), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_answers_as_onnxruntime_does(aclc, model_path):
    def observe(module):
        options = module.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = module.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
        ports = session.get_inputs() + session.get_outputs()
        return (
            [(port.name, port.type, port.shape) for port in ports],
            session.get_modelmeta().custom_metadata_map,
            session.get_providers(),
            [array.tolist() for array in session.run(None, FEED)],
            [array.dtype for array in session.run(["z", "y"], FEED)],
        )

    assert observe(aclc.onnxruntime) == observe(onnxruntime)


def test_dimension_overrides_need_not_all_apply(aclc, model_path):
    for module in (aclc.onnxruntime, onnxruntime):
        options = module.SessionOptions()
        options.add_free_dimension_override_by_name("batch", 2)
        options.add_free_dimension_override_by_name("sequence", 7)
        assert module.InferenceSession(model_path, options).get_inputs()[0].shape == [2, 3]


@pytest.mark.parametrize("option", ["input", "output"])
def test_a_mistyped_cut_gets_a_suggestion(aclc, model_path, option):
    with pytest.raises(aclc.Error, match='did you mean "unused"'):
        aclc.compile(model_path, **{option: "unusde"})


def test_an_unknown_output_is_an_error(aclc, model_path):
    with pytest.raises(aclc.Error, match="no output 'w'"):
        aclc.InferenceSession(model_path.read_bytes()).run(["w"], FEED)


def test_the_alias_runs_a_program_unedited(aclc, model_path, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(
        "import sys\nfrom onnxruntime import InferenceSession\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import Fail\n"
        "print(InferenceSession.__module__, InferenceSession(sys.argv[1]).get_inputs()[0].name)\n"
    )
    command = [sys.executable, "-m", "aclc", script, model_path]
    assert execute(command, env={"PYTHONPATH": str(BUILD / "python")}).stdout.split() == [
        "aclc.onnxruntime",
        "x",
    ]


def test_backend(aclc, model_path):
    backend = importlib.import_module("aclc.backend")
    assert backend.supports_device("CPU")
    outputs = backend.run_model(onnx.load(model_path), [X, np.array(0)])
    np.testing.assert_array_equal(outputs[0], X + np.arange(1, 4))
