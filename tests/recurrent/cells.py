"""Writes LSTM and GRU cells out as text IR, in the many ways that frameworks spell them."""

import itertools
import random
from dataclasses import dataclass


class Text:
    """A text IR model under construction. Operands of add and mul come in a seeded order."""

    def __init__(self, seed: int = 0) -> None:
        self.lines: list[str] = []
        self._serial = itertools.count()
        self._random = random.Random(seed)

    def __str__(self) -> str:
        return "\n".join(self.lines) + "\n"

    def name(self) -> str:
        return f"%v{next(self._serial)}"

    def input(self, name: str, *shape: int | str) -> str:
        self.lines.append(f"input %{name}: f32[{','.join(map(str, shape))}]")
        return f"%{name}"

    def output(self, *values: str) -> None:
        self.lines += [f"output {value}" for value in values]

    def weights(self, *shape: int) -> str:
        name = self.name()
        self.lines.append(f"{name} = f32{list(shape)} random({name[2:]}, -0.6, 0.6)")
        return name

    def quantized(self, shape: tuple[int, int], axis: int) -> str:
        seed = next(self._serial)
        elements = f"i8{list(shape)} random({seed}, -127, 128)"
        scales = f"f32[{shape[axis]}] random({seed}, 0.0001, 0.005)"
        return self("dequantize", elements, scales, "i8[] 3", attributes=f"to=f32, axis={axis}")

    def node(self, op: str, *operands: object, attributes: str = "", count: int = 1) -> list[str]:
        names = [self.name() for _ in range(count)]
        listed = [str(operand) for operand in operands]
        if op in ("add", "mul"):
            self._random.shuffle(listed)
        self.lines.append(f"{', '.join(names)} = {op}({', '.join(listed)}) {{{attributes}}}")
        return names

    def __call__(self, op: str, *operands: object, attributes: str = "") -> str:
        return self.node(op, *operands, attributes=attributes)[0]


@dataclass
class Spelling:
    """`matrices` is merged (for concat(x, h)), paired (for x and h) or separate (by gate)."""

    matrices: str = "merged"
    order: str = "icfo"
    cut: str = "split"
    fused_bias: bool = False
    transposed: bool = False
    quantized: bool = False
    forget_bias: str = ""
    gate: str = "sigmoid"
    peepholes: bool = False
    norm: str = ""  # of each gate: plain, affine, or written (out in plain operators)
    derived: str = ""  # the gate that is 1 - the other
    cell_clip: float = 0
    projection: int = 0
    projection_clip: float = 0
    late_reset: bool = False
    blend: str = "state"  # or candidate, for what the update gate weighs; or difference


class Cell:
    """Weights of one layer, and the linear part of its gates."""

    def __init__(self, text: Text, spelling: Spelling, depth: int, width: int) -> None:
        self.text, self.spelling, self.depth, self.width = text, spelling, depth, width
        self.outputs = spelling.projection or width
        self._weights: dict[object, str] = {}

    def weights(self, key: object, *shape: int) -> str:
        if key not in self._weights:
            self._weights[key] = self.text.weights(*shape)
        return self._weights[key]

    def product(self, key: str, x: str, depth: int, columns: int, biased: bool = True) -> str:
        transposed = self.spelling.transposed
        shape = (columns, depth) if transposed else (depth, columns)
        if self.spelling.quantized and key not in self._weights:
            self._weights[key] = self.text.quantized(shape, axis=0 if transposed else 1)
        matrix = self.weights(key, *shape)
        bias = [self.weights(key + " bias", columns)] if biased else []
        fused = bias if self.spelling.fused_bias else []
        result = self.text("matmul", x, matrix, *fused, attributes="transpose_weights" * transposed)
        return self.text("add", result, *bias) if bias != fused else result

    def linear(self, gates: str, x: str, h: str) -> str:
        columns = len(gates) * self.width
        if self.spelling.matrices == "merged":
            both = self.text("concat", x, h, attributes="axis=1")
            return self.product(gates, both, self.depth + self.outputs, columns)
        of_x = self.product(gates + " x", x, self.depth, columns)
        return self.text("add", of_x, self.product(gates + " h", h, self.outputs, columns))

    def cut(self, value: str, gates: str) -> dict[str, str]:
        if self.spelling.cut == "split":
            parts = self.text.node("split", value, attributes="axis=1", count=len(gates))
        else:
            starts = range(0, len(gates) * self.width, self.width)
            parts = [self.text("slice", value, [i], [i + self.width], [1]) for i in starts]
        return dict(zip(gates, parts, strict=True))

    def gates(self, gates: str, x: str, h: str) -> dict[str, str]:
        if self.spelling.matrices == "separate":
            return {gate: self.linear(gate, x, h) for gate in gates}
        return self.cut(self.linear(gates, x, h), gates)

    def squash(self, value: str) -> str:
        hard = self.spelling.gate == "hard_sigmoid"
        return self.text(self.spelling.gate, value, attributes="alpha=0.2, beta=0.5" * hard)

    def clip(self, value: str, bound: float) -> str:
        limits = f"alpha={-bound}, beta={bound}"
        return self.text("clip", value, attributes=limits) if bound else value


class Lstm(Cell):
    def normalized(self, gate: str, value: str) -> str:
        text, norm = self.text, self.spelling.norm
        if norm in ("", "plain"):
            return text("normalize", value, attributes="axes=[1], epsilon=0.01") if norm else value
        scale, bias = (self.weights((gate, role), self.width) for role in ("scale", "bias"))
        if norm == "affine":
            return text("normalize", value, scale, bias, attributes="axes=[1], epsilon=0.01")
        mean = "reduction=mean, keep_dims"
        centred = text("sub", value, text("reduce", value, [1], attributes=mean))
        variance = text("reduce", text("mul", centred, centred), [1], attributes=mean)
        value = text("mul", centred, text("rsqrt", text("add", variance, 0.01)))
        return text("add", text("mul", value, scale), bias)

    def gate(self, sums: dict[str, str], gate: str, c: str) -> str:
        value = sums[gate]
        forget_bias = gate == "f" and self.spelling.forget_bias
        if forget_bias and not self.spelling.norm:
            value = self.text("add", value, forget_bias)
        if self.spelling.peepholes:
            peephole = self.weights(gate + " peephole", self.width)
            value = self.text("add", value, self.text("mul", peephole, c))
        value = self.normalized(gate, value)
        if forget_bias and self.spelling.norm:
            value = self.text("add", value, forget_bias)
        return self.squash(value)

    def step(self, x: str, state: list[str]) -> list[str]:
        text, spelling, (h, c) = self.text, self.spelling, state
        sums = self.gates(spelling.order.replace(spelling.derived, ""), x, h)
        gates = {gate: self.gate(sums, gate, c) for gate in "if" if gate in sums}
        if spelling.derived:
            gates[spelling.derived] = text("sub", 1.0, *gates.values())
        added = text("mul", gates["i"], text("tanh", self.normalized("c", sums["c"])))
        c = self.clip(text("add", text("mul", gates["f"], c), added), spelling.cell_clip)
        h = text("mul", self.gate(sums, "o", c), text("tanh", c))
        if spelling.projection:
            h = self.product("projection", h, self.width, self.outputs)
            h = self.clip(h, spelling.projection_clip)
        return [h, c]

    def state_widths(self) -> list[int]:
        return [self.outputs, self.width]


class Gru(Cell):
    def update_and_candidate(self, x: str, h: str) -> tuple[str, str]:
        text, width = self.text, self.width
        if self.spelling.late_reset:
            of_x = self.cut(self.product("x", x, self.depth, 3 * width), "rzn")
            of_h = self.cut(self.product("h", h, width, 3 * width), "rzn")
            reset, update = (self.squash(text("add", of_x[gate], of_h[gate])) for gate in "rz")
            return update, text("add", of_x["n"], text("mul", reset, of_h["n"]))
        gates = self.cut(self.squash(self.linear("rz", x, h)), "rz")
        return gates["z"], self.linear("n", x, text("mul", gates["r"], h))

    def step(self, x: str, state: list[str]) -> list[str]:
        text, (h,) = self.text, state
        update, candidate = self.update_and_candidate(x, h)
        candidate = text("tanh", candidate)
        if self.spelling.blend == "difference":
            return [text("add", text("mul", text("sub", h, candidate), update), candidate)]
        weighed, rest = (h, candidate) if self.spelling.blend == "state" else (candidate, h)
        complement = text("sub", 1.0, update)
        return [text("add", text("mul", update, weighed), text("mul", complement, rest))]

    def state_widths(self) -> list[int]:
        return [self.width]


class Rnn(Cell):
    def step(self, x: str, state: list[str]) -> list[str]:
        return [self.text("tanh", self.linear("h", x, state[0]))]

    def state_widths(self) -> list[int]:
        return [self.width]
