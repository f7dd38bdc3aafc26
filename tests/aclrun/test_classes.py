"""Labels, the best classes, and runs over many files."""

import csv
import io
import json

import numpy as np
import pytest

SCORES = "input %x: f32[1,3] output %x"


def top(tools, binary, scores, *flags):
    arguments = tools.input_flags({"x": np.array(scores)})
    best = json.loads(tools.aclrun(binary, *arguments, "--json", *flags).stdout)["top"]
    return [(entry["index"], entry["label"], entry["score"]) for entry in best]


def label_file(tools, contents):
    path = tools.path(".txt")
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\némeu\n",
        "cat\r\ndog\r\némeu\r\n",
        "cat\rdog\rémeu",
        "\ufeffcat\ndog\némeu",
        "\ncat \n\n dog\t\némeu\n\n",
        "background\ncat\ndog\némeu\n",
    ],
)
def test_every_form_of_label_file(tools, text):
    best = top(tools, tools.compile(SCORES), [[2, 1, 3]], "--labels", label_file(tools, text))
    assert best == [(2, "émeu", 3), (0, "cat", 2), (1, "dog", 1)]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a\nb\n", '2 lines, but output "x" has 3 classes'),
        ("title\na\nb\nc\n", "4 lines"),
        ("a\nb\nc\n".encode("utf-16"), "UTF-8"),
        ("a\nb\né\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_labels_that_do_not_fit(tools, contents, message):
    flags = ("--labels", label_file(tools, contents))
    assert message in tools.aclrun(tools.compile(SCORES), *flags, status=1).stderr


def test_the_models_labels_and_dequantised_scores(tools):
    binary = tools.compile(
        'metadata "labels" = "a\\nb\\nc" input %x: u8[1,3,1] output %x {scale=0.5, zero_point=4}'
    )
    assert top(tools, binary, [[[8], [0], [8]]], "--top", 2) == [(0, "a", 2), (2, "c", 2)]


def test_nan_ranks_last(tools):
    best = top(tools, tools.compile(SCORES), [[np.nan, -1, 5]], "--top", 9)
    assert [index for index, _, _ in best] == [2, 1, 0]


def test_each_reports_a_bad_file_and_goes_on(tools):
    folder = tools.folder / "many"
    (folder / "inner").mkdir(parents=True)
    (folder / ".hidden").touch()
    (folder / '10 "bad", very.npy').write_text("text")
    for index in range(40):
        np.save(folder / f"{index:02}.npy", np.eye(3)[[index % 3]])
    labels = label_file(tools, "=1+1\na, b\nc\n")
    flags = ("--each", folder, "--csv", "--top", 1, "--labels", labels, "--threads", 2)
    result = tools.aclrun(tools.compile(SCORES), *flags, status=1)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    bad = rows.pop(10)
    assert bad["file"].endswith('10 "bad", very.npy')
    assert "is not .npy" in bad["error"]
    assert [row["label"] for row in rows] == (["'=1+1", "a, b", "c"] * 14)[:40]
    assert "1 of 41 files failed" in result.stderr


def test_each_name_on_standard_input_starts_from_fresh_state(tools):
    binary = tools.compile(
        'input %x: f32[1] input %s: f32[1] %y = add(%x, %s) output %y state "y" -> "s"'
    )
    path = tools.path(".npy")
    np.save(path, [2.0])
    result = tools.aclrun(binary, "--each", "-", stdin=f"{path}\r\n\n{path}")
    assert result.stdout == f"{path}:\ny: f32[1] 2\n" * 2


def test_each_file_starts_from_the_default_of_an_optional_input(tools):
    binary = tools.compile(
        "input %x: f32[1] input %b: f32[1] = f32[1] 5 %y = add(%x, %b) output %y"
    )
    both, one = tools.path(".npz"), tools.path(".npz")
    np.savez(both, x=[1.0], b=[100.0])
    np.savez(one, x=[1.0])
    result = tools.aclrun(binary, "--each", "-", stdin=f"{both}\n{one}")
    assert result.stdout == f"{both}:\ny: f32[1] 101\n{one}:\ny: f32[1] 6\n"


def test_names_in_a_model_cannot_steer_the_terminal(tools):
    binary = tools.compile(r'metadata "\x1b[1m" = "" input %"\x1b[2J": f32[1] output %"\x1b[2J"')
    for flags in ([], ["--info"]):
        result = tools.aclrun(binary, *flags)
        assert "?[2J" in result.stdout
        assert "\x1b" not in result.stdout + result.stderr


def test_a_quantised_classifier_names_a_cat_with_no_preprocess_flag(tools, corpus):
    binary = tools.compile(corpus / "mobilenet_uint8/model.tflite")
    flags = ("-i", corpus / "inputs/cat.png", "--labels", corpus / "inputs/imagenet_labels.txt")
    assert "cat" in json.loads(tools.aclrun(binary, *flags, "--json").stdout)["top"][0]["label"]
