"""Each operator takes every numeric type that its schema allows for its first input."""

import numpy as np
import onnx
import pytest

from tests.onnx.batch import NAMES, Refused
from tests.onnx.node_cases import numeric_cases

TYPES = {
    f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": code
    for code in map(onnx.helper.np_dtype_to_tensor_dtype, NAMES)
}
# Their inputs' types depend on each other, or on an attribute.
TIED = {"BitCast", "If", "Loop", "QuantizeLinear", "Scan"}
# Complex numbers are only moved, and truth values are not interpolated: NumPy's kinds that these
# refuse, at least in some modes.
REFUSED_KINDS = {
    **dict.fromkeys(["Col2Im", "NonZero", "ScatterElements", "ScatterND", "Unique"], "c"),
    **dict.fromkeys(["GridSample", "Resize"], "bc"),
}


def schema_of(case):
    (node,) = case.model.graph.node
    opset = next(opset.version for opset in case.model.opset_import if not opset.domain)
    return onnx.defs.get_schema(node.op_type, opset)


def newest_cases():
    """For each operator, a case of its newest schema."""
    cases = [
        case
        for case in numeric_cases()
        if len(case.model.graph.node) == 1 and not case.model.graph.node[0].domain and case.inputs
    ]
    cases.sort(key=lambda case: (schema_of(case).since_version, case.inputs[0].size > 0))
    return [
        case for name, case in {schema_of(c).name: c for c in cases}.items() if name not in TIED
    ]


def retyped(case):
    """The case's model and inputs in each of those types."""
    schema = schema_of(case)
    formals = [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(99)]
    names = zip(case.model.graph.node[0].input, formals, strict=False)
    alike = {name for name, formal in names if formal.type_str == formals[0].type_str}
    for code in sorted(TYPES[name] for name in formals[0].types if name in TYPES):
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        inputs = list(case.inputs)
        for i, info in enumerate(model.graph.input):
            if info.name in alike:
                info.type.tensor_type.elem_type = code
                with np.errstate(all="ignore"):
                    wide = inputs[i].astype(np.float32)
                    inputs[i] = wide.astype(onnx.helper.tensor_dtype_to_np_dtype(code))
        for info in model.graph.output:
            info.ClearField("type")
        yield model, inputs


@pytest.mark.parametrize("target", ["interp", "cpu"])
def test_every_allowed_type_runs(batch, target):
    faults, count = [], 0
    for case in newest_cases():
        for model, inputs in retyped(case):
            count += 1
            try:
                outputs = batch.run(model, inputs, target).outputs
                if [output.ndim for output in outputs] != [wanted.ndim for wanted in case.outputs]:
                    faults.append(f"{case.name} in {inputs[0].dtype}: wrong ranks")
            except Refused as error:
                if inputs[0].dtype.kind not in REFUSED_KINDS.get(schema_of(case).name, ""):
                    faults.append(f"{case.name} in {inputs[0].dtype}: {error}")
    assert count > 1000
    assert not faults, "\n".join(faults)
