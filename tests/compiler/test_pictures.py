"""--emit dot and --emit html. Names from a model must stay text in both."""

import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from harness import execute

NAME = "</title><script>document.title='run'</script>&amp;]é"

MODEL = f"""
input %x as "{NAME}": f32[batch,5,7,3]
input %flag: bool[]
%0 = conv(%x, f32[4,3,3,3] random(1)) from("{NAME}", "Conv")
%1 = relu(%0) from("\\"\\\\N\\xff\\x01", _)
%2 = max_pool(%1) {{kernel=[2, 2]}}
%y = if(%flag) then {{ %3 = softmax(%2) yield(%3) }} else {{ yield(%2) }}
output %y
"""


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def write_page(tools, model):
    path = tools.save(model)
    tools.aclc(path, "--emit", "html")
    return path.with_suffix(".html")


def check_page(page):
    assert "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert page.tags.count("svg") == 7  # the graph and two branches, twice, and the memory plan
    assert {NAME, "conv", "conv + relu", "fuse-epilogues", "\N{MINUS SIGN}1 relu"} <= {*page.texts}


def test_html(tools):
    check_page(Page(write_page(tools, MODEL).read_text()))


def test_html_in_a_browser(tools):
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--disable-component-update", f"--user-data-dir={tools.folder / 'profile'}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    uri = write_page(tools, MODEL).as_uri()
    check_page(Page(execute([program("chromium"), *flags, "--dump-dom", uri]).stdout))


def test_html_of_a_model_that_cannot_be_scheduled(tools):
    page = write_page(tools, "input %x: f32[?] %y = reshape(%x, [3, -1]) output %y").read_text()
    assert "pin them with --shape" in page
    assert "<svg" in page


def test_integer_layers_have_the_colours_of_their_float_kin(tools, corpus):
    path = tools.path(".html")
    tools.aclc(corpus / "resnet8_int8/model.tflite", "--emit", "html", "-o", path)
    families = re.findall(r"<g class='(\w+)' transform.*\ninteger_conv", path.read_text())
    assert set(families) == {"product"}


def test_dot(tools):
    graph = tools.aclc(tools.save(MODEL), "--emit", "dot", "--passes=").stdout
    drawn = execute([program("dot"), "-Tsvg"], stdin=graph)
    assert drawn.stderr == ""
    picture = ElementTree.fromstring(drawn.stdout)
    texts = [element.text for element in picture.iterfind(".//{*}text")]
    assert texts.count(NAME) == 2
    assert {"conv", "softmax", "then", "f32[4,3,3,3]"} <= set(texts)
    assert len(picture.findall(".//{*}g[@class='node']")) == 10
