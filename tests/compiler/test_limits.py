"""Small files that ask for much, as docs/limits.md lists them."""

import pytest


def nested(depth):
    opening = "".join(f"%r{i} = if(%flag) then {{\n" for i in range(depth))
    closing = "".join(f"yield(%r{i + 1}) }} else {{ yield(%x) }}\n" for i in reversed(range(depth)))
    inputs = "input %x: f32[2]\ninput %flag: bool[]\n"
    return f"{inputs}{opening}%r{depth} = relu(%x)\n{closing}output %r0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input %x: f32[1,1,1,1,1,1,1,1,1,1,1]\noutput %x", "10"),
        ("input %x: f32[2097152,1048576]\noutput %x", "elements"),
        (nested(10000), "64"),
    ],
    ids=["rank", "elements", "nesting"],
)
def test_past_a_limit(tools, text, message):
    result = tools.aclc(tools.save(text), "--check", status=1)
    assert message in result.stderr.split(".aclir")[-1]


def test_the_deepest_nesting_runs(tools):
    assert tools.run(tools.compile(nested(64)))["r0"].shape == (2,)


def test_folding_stops_before_it_fills_the_memory(tools):
    doublings = "".join(f"%{i + 1} = concat(%{i}, %{i})\n" for i in range(28))
    text = f"%0 = f32[1024] 1\n{doublings}%y = reduce(%28)\noutput %y"
    assert tools.aclc(tools.save(text), "--check").returncode == 0


def test_folding_stops_before_it_takes_long(tools):
    steps = "".join(
        f"%{i + 1} = reduce(%big)\n%s{i + 1} = add(%s{i}, %{i + 1})\n" for i in range(400)
    )
    text = f"%big = f32[1048576] 1\n%s0 = f32[] 0\n{steps}output %s400"
    left = tools.aclc(tools.save(text), "--passes", "fold-constants", "--emit", "ir").stdout
    assert 0 < left.count("reduce") < 400


@pytest.mark.parametrize("cells", [2, 2**38])
def test_a_resize_past_all_memory_fails_without_visiting_its_cells(tools, cells):
    text = f"""input %x: f32[1,1] %wide = broadcast(%x, [1, {cells}])
    %y = resize(%wide, f32[2] [1, {2**39 // cells}]) output %y"""
    result = tools.aclrun(
        tools.compile(text), status=1, env={"ASAN_OPTIONS": "allocator_may_return_null=1"}
    )
    assert "memory" in result.stderr
