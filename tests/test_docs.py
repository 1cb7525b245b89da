"""The docs' examples, and the links between the pages. Their commands are run in test_docs_commands.py."""

import doctest
import re
from importlib import import_module
from operator import attrgetter

import pytest

from streamer.model.model import parse_model
from tests.terminal import PAGES, ROOT, extract_code_blocks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text("utf-8")] == []


def test_the_python_examples_run():
    namespace = {}
    exec("".join(extract_code_blocks((ROOT / "docs/python-api.md").read_text("utf-8"), "python")), namespace)
    assert len(namespace["step"]) == 4


def test_the_example_model_loads_without_warnings():
    model = parse_model(extract_code_blocks((ROOT / "docs/model-file.md").read_text("utf-8"), "yaml")[0])
    assert model.warnings == []
    assert model.infer({"range": 100, "warning": "loud"})["intent"].state == "approach"


def test_the_worked_example_matches_the_model():
    markdown = (ROOT / "docs/concepts.md").read_text("utf-8")
    model = parse_model(extract_code_blocks(markdown, "yaml")[0])
    rows = [line.strip("| ").split(" | ") for line in re.findall(r"(?m)^\| \d.*", markdown)]
    assert len(rows) == 4
    for distance, *expected, verdict in rows:
        result = model.infer({"range": float(distance)})["intent"]
        actual = [result.belief[0], result.probability[0], result.plausibility[0], result.ignorance]
        assert actual == pytest.approx(list(map(float, expected)), abs=5e-4)
        assert (result.state or "null") == verdict


def test_the_examples_in_docstrings_run():
    paths = [path for path in sorted((ROOT / "streamer").rglob("*.py")) if ">>> " in path.read_text("utf-8")]
    modules = [import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)) for path in paths]
    assert modules and [doctest.testmod(module).failed for module in modules] == [0] * len(modules)


def test_the_architecture_page_names_existing_code():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    assert [path for path in re.findall(r"`([\w/]+\.py)`", text) if not (ROOT / "streamer" / path).exists()] == []
    call_chain = re.findall(r"\| `([\w/]+)\.py` \| `([\w.]+)` \|", text)
    assert len(call_chain) > 10
    for path, name in call_chain:
        assert callable(attrgetter(name)(import_module(f"streamer.{path.replace('/', '.')}")))
