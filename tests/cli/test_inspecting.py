"""`inspect`, its web page, and `arena`."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from rowcast_tools import Options, inspect_bundle, profile_bundle
from rowcast_tools.compiler.pipeline import compile_program
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.program import Program
from support.command_line import rowcast
from support.random_layers import conv, dense, depthwise, image

MARKUP = '</title></style><script>alert("&amp;")</script><img src=x> [bold]'


def compiled(path, **options):
    stem = conv(image(8, 48, 1), 2)
    flow = conv(depthwise(conv(stem, 64, 1)), 2, 1).add(stem).pool("MAX", 4, stride=4)
    graph = import_tflite(dense(flow.reshape(1, -1), 2).to_bytes()).graph
    graph = replace(graph, nodes=tuple(replace(node, name=MARKUP) for node in graph.nodes))
    path.write_bytes(compile_program(Program(graph, ["café", MARKUP]), Options(**options)))
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.attributes = [], [], set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, name, attributes):
        self.tags.append(name)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize(
    "options",
    [{}, {"kernels": "viper", "arena": 8000, "weights": "mapped"}, {"pieces": "8K", "tap": ("3",)}],
    ids=["default", "tiles", "pieces"],
)
def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path, options):
    bundle = compiled(tmp_path / "a&amp;b's.rcb", **options)
    rowcast("inspect", bundle, "--html", tmp_path / "report.html")
    page, report = Page(tmp_path / "report.html"), inspect_bundle(bundle)
    assert bool(report["plan"]["tiles"]) == ("arena" in options)
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert {bundle.name, f"café, {MARKUP}", MARKUP} <= set(page.texts)
    assert page.tags.count("svg") == 4
    assert page.tags.count("rect") == sum(len(each["extents"]) for each in report["segments"])


def test_the_page_can_show_counted_cycles(tmp_path):
    bundle = compiled(tmp_path / "net.rcb")
    rowcast("inspect", bundle, "--html", tmp_path / "report.html", "--measure")
    counted = {f"{layer['cycles']:,}" for layer in profile_bundle(bundle)["layers"]}
    assert counted <= set(Page(tmp_path / "report.html").texts)


def test_a_page_that_cannot_be_written_is_refused(tmp_path):
    bundle = compiled(tmp_path / "net.rcb", kernels="viper")
    assert "overwrite the input" in rowcast("inspect", bundle, "--html", bundle, status=1)
    assert "Cannot write" in rowcast("inspect", bundle, "--html", tmp_path / "no/a.html", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["net.rcb"]


def test_each_methods_figure_is_what_that_method_takes(tmp_path):
    shown = rowcast("inspect", compiled(tmp_path / "net.rcb", kernels="viper"))
    assert "smallest within 8.0% of the quickest" in " ".join(shown.split())
    for name, method in (("page", "page"), ("band", "band"), ("mixed", "auto")):
        bundle = compiled(tmp_path / "other.rcb", kernels="viper", method=method, arena="min")
        assert re.search(rf"smallest {name} +{inspect_bundle(bundle)['arena_bytes']:,} ", shown)


def test_a_layers_code_is_listed(tmp_path):
    assert "muls" in rowcast("inspect", compiled(tmp_path / "net.rcb"), "--code", 2)


def test_arena_names_the_largest_need(tmp_path):
    bundles = [compiled(tmp_path / f"{m}.rcb", kernels="viper", method=m) for m in ("auto", "page")]
    largest = max(inspect_bundle(bundle)["arena_bytes"] for bundle in bundles)
    assert rowcast("arena", *bundles, "--json")["arena_bytes"] == largest
    assert f"bytearray({largest})" in rowcast("arena", *bundles)
    assert "no bundle" in rowcast("arena", tmp_path / "missing.rcb", status=1)
