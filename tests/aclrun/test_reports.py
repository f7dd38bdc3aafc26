"""The command line, random inputs, and what aclrun prints."""

import json
import platform

import numpy as np
import pytest

DENSE = """
metadata "author" = "nobody"
input %x: f32[batch,24]
%y = matmul(%x, f32[24,40] random(1)) from("a \\"dense\\" \\xff", "Gemm")
output %y
"""


def report(tools, *arguments):
    return json.loads(tools.aclrun(*arguments, "--json").stdout)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--thread 2", "--threads"),
        ("--threads 0", "--threads"),
        ("--bench many", "--bench"),
        ("--csv", "--each"),
        ("--hop 2", "--stream"),
        ("--stream", "-i"),
        ("--each . --json", "--each"),
        ("--preprocess caffe", "tf|imagenet|unit|raw"),
        ("--mean 1,2", "three"),
        ("--std 0", "above 0"),
        ("--mean 0.485,0.456,0.406", "--preprocess unit"),
        ("--shape x=3xx", "--shape"),
        ("input.npy", "-i"),
    ],
)
def test_bad_command_line(tools, flags, message):
    result = tools.aclrun("model.bin", *flags.split(), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_help_and_manual(tools):
    text = tools.aclrun("--help").stdout
    assert "--preprocess" in text and text.endswith("\n")
    assert tools.aclrun("--help=man").stdout.startswith(".TH")
    assert "no model" in tools.aclrun(status=2).stderr


def test_a_file_that_is_no_model(tools):
    path = tools.save(DENSE)
    result = tools.aclrun(path, "--json", status=1)
    assert path.name in result.stderr
    assert result.stdout == ""


def test_random_inputs_are_announced_and_repeatable(tools):
    binary = tools.compile(DENSE)
    first, second = tools.aclrun(binary), tools.aclrun(binary)
    assert "random" in first.stderr
    assert first.stdout.startswith("y: f32[1,40] ")
    assert first.stdout == second.stdout
    assert tools.run(binary, None, "--shape", "x=7x24")["y"].shape == (7, 40)
    assert "z" in tools.aclrun(binary, "--shape", "z=7x24", status=1).stderr


def test_random_inputs_find_a_size_that_works(tools):
    binary = tools.compile("input %x: f32[?,?] %y = reshape(%x, [-1, 125]) output %y")
    assert tools.run(binary)["y"].shape == (128, 125)
    binary = tools.compile("input %x: f32[?,?] %y = reshape(%x, [77]) output %y")
    assert "--shape" in tools.aclrun(binary, status=1).stderr


def test_random_inputs_of_many_open_dimensions_stay_small(tools):
    binary = tools.compile(
        "input %sound: f32[batch,num_channels,n] input %image: f32[batch,channels,h,w] "
        "output %sound output %image"
    )
    assert [x.shape for x in tools.run(binary).values()] == [(1, 1, 128), (1, 3, 224, 224)]
    binary = tools.compile("input %x: f32[?,?,?] %y = reshape(%x, [-1, 16000]) output %y")
    assert tools.run(binary)["y"].shape == (1, 16000)


def test_dimensions_of_one_name_agree(tools):
    binary = tools.compile("input %a: f32[1,n] input %b: i64[n] output %a output %b")
    assert tools.run(binary, None, "--shape", "a=1x9")["b"].shape == (9,)


def test_bench(tools):
    figures = report(tools, tools.compile(DENSE), "--bench", 20, "--threads", 3)
    assert figures["min_ms"] <= figures["median_ms"] <= figures["p99_ms"]
    assert {"load_ms", "first_run_ms", "peak_memory_bytes"} <= figures.keys()
    assert figures["threads"] == 3
    assert figures["outputs"][0]["shape"] == [1, 40]


def test_backend_is_what_ran(tools):
    binary = tools.compile(DENSE)
    assert report(tools, binary, "--interp")["backend"] == "interp"
    capped = tools.aclrun(binary, "--json", env={"ACLC_ISA": "generic"})
    least = "neon" if platform.machine() == "aarch64" else "generic"
    assert json.loads(capped.stdout)["backend"] == least


def test_json_holds_numbers_that_are_not_finite(tools):
    binary = tools.compile("input %x: f32[2] output %x")
    flags = tools.input_flags({"x": np.array([np.nan, 2])})
    assert report(tools, binary, *flags)["outputs"][0]["first_values"] == [None, 2]


def test_profile_and_trace(tools):
    binary, trace = tools.compile(DENSE), tools.path(".json")
    figures = report(tools, binary, "--profile", "--trace", trace)
    (step,) = figures["steps"]
    assert (step["name"], step["op"], step["flops"]) == ('a "dense" ?', "matmul", 2 * 24 * 40)
    assert step["floor_ms"] > 0
    (event,) = json.loads(trace.read_text())["traceEvents"]
    assert (event["name"], event["ph"]) == (step["name"], "X")
    assert "GFLOP/s" in tools.aclrun(binary, "--profile").stdout


def test_info(tools):
    text = tools.aclrun(tools.compile(DENSE), "--info").stdout
    assert all(part in text for part in ("x: f32[batch,24]", "author: nobody", "memory", "version"))
    binary = tools.compile("input %x: u8[?] {scale=0.5, zero_point=3} output %x")
    (port,) = report(tools, binary, "--info")["inputs"]
    assert (port["shape"], port["scale"], port["zero_point"]) == ([None], 0.5, 3)
